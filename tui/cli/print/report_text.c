#include "tui/cli/print/report_text.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/cli/print/print.h"
#include "tui/cli/print/report_section.h"
#include "tui/cli/print/report_tree.h"

#include <inttypes.h>

static void put_traffic(struct json_object *item)
{
    int64_t count = json_get_int(item, "connections");
    int64_t uncounted = json_get_int(item, "uncounted");
    printf("  %" PRId64 " connection%s", count, count == 1 ? "" : "s");
    if (uncounted < count)
        printf(", %s%s sent", uncounted ? "at least " : "",
               size_label(json_get_int(item, "bytes_out")).text);
    else
        fputs(", bytes not counted", stdout);
    if (uncounted < count && json_get(item, "bytes_in", json_type_int))
        printf(", %s received", size_label(json_get_int(item, "bytes_in")).text);
}

static void put_secret(const struct report_section *section, struct json_object *secret)
{
    report_section_time(secret);
    report_section_field(section, "", secret, "path");
    report_section_field(section, "  read by ", secret, "command");
    const char *by = json_get_name(secret, "by");
    printf("  (allowed%s", text_equal(by, "unattended") ? " unattended" : "");
    report_section_field(section, " by ", secret, text_equal(by, "person") ? "who" : "rule");
    puts(")");
}

void report_text_print_exposed(struct report_style *style, const struct audit_run *run,
                               const struct report *report)
{
    bool named = false;
    TALLY_EACH(secret, &report->lists[REPORT_SECRETS])
    {
        const struct tally *sent = report_sent(report, secret);
        if (!sent->count)
            continue;
        if (!style->alerts)
            puts(style->markdown ? "## Secrets read before data was sent\n"
                                 : "SECRETS READ BEFORE DATA WAS SENT");
        style->alerts = true;
        struct report_section section = report_section_open(style, run, NULL);
        if (!named && report_section_line(&section, 0)) {
            printf("Run %" PRId64, run->id);
            report_section_put(&section, " ", run->name);
            printf(", %s\n", print_time_label(json_get_int(secret, "time_ms"), "%F").text);
        }
        named = true;
        report_section_line(&section, 1);
        put_secret(&section, secret);
        TALLY_EACH(connection, sent)
        {
            if (!report_section_line(&section, 2))
                continue;
            report_section_time(connection);
            report_section_field(&section, "to ", connection, "target");
            put_traffic(connection);
            report_section_field(&section, ", by ", connection, "command");
            puts(json_get_bool(connection, "open_before") ? "  (open already)" : "");
        }
        report_section_close(&section, sent->omitted);
    }
}

void report_text_print_verdict(const struct report_style *style)
{
    if (!style->alerts)
        puts("No secret was read before data was sent.");
}

static void print_heading(const struct report_style *style, const struct audit_run *run)
{
    struct report_section section = report_section_open(style, run, NULL);
    printf("\n%s %" PRId64, style->markdown ? "## Run" : "RUN", run->id);
    report_section_put(&section, " ", run->name);
    puts(style->markdown ? "\n" : "");
    report_section_line(&section, 0);
    report_section_put(&section, "", run->command);
    report_section_path(&section, "  in ", run->workspace);
    putchar('\n');
    report_section_line(&section, 0);
    printf("Started %s; ", print_time_label(run->started_ms, "%F %T %Z").text);
    if (text_equal(run->state, "died")) {
        puts("its supervisor died, so the last moments may be missing");
    } else if (run->ended_ms) {
        report_section_put(&section, "", run->state);
        printf(" after %s, status %d\n", duration_label(run->ended_ms - run->started_ms).text,
               run->status);
    } else {
        puts("still running");
    }
    if (text_equal(run->reads, "walled") && report_section_line(&section, 0))
        puts("Reads were walled, not traced: those inside the walls are not on record");
}

/* Whether the path is one of git's internal files, which are only counted. Hooks and configuration
 * can make git run a program, so they are listed. */
static bool is_git_internal(const char *path)
{
    static const char *const executable[] = { "/hooks", "/config", "/config.worktree",
                                              "/commondir" };
    const char *git = strstr(path, "/.git/");
    for (size_t i = 0; git && i < COUNT_OF(executable); i++)
        if (text_ends(git, executable[i]))
            return false;
    return git && !strstr(git, "/hooks/");
}

static void print_files(struct report_section *section, const struct tally *files,
                        const char *change)
{
    int64_t internal = 0;
    TALLY_EACH(file, files)
    {
        if (!text_equal(json_get_name(file, "change"), change))
            continue;
        if (!section->style->all && is_git_internal(json_get_name(file, "path"))) {
            internal++;
        } else if (report_section_line(section, 0)) {
            report_section_field(section, "", file, "path");
            report_section_field(section, "  moved from ", file, "from");
            report_section_field(section, "  moved to ", file, "to");
            report_section_field(section, "  by ", file, "command");
            putchar('\n');
        }
    }
    if (internal && report_section_line(section, 0))
        printf("%" PRId64 " in .git\n", internal);
}

static void print_created(struct report_section *section, const struct tally *files)
{
    print_files(section, files, "created");
}

static void print_changed(struct report_section *section, const struct tally *files)
{
    print_files(section, files, "changed");
}

static void print_deleted(struct report_section *section, const struct tally *files)
{
    print_files(section, files, "deleted");
}

static void print_temporary(struct report_section *section, const struct tally *files)
{
    section->room = section->style->all ? INT64_MAX : MAX_SECTION_LINES / 4;
    print_files(section, files, "temporary");
}

static void print_secrets(struct report_section *section, const struct tally *secrets)
{
    TALLY_EACH(secret, secrets)
    {
        if (report_section_line(section, 0))
            put_secret(section, secret);
    }
}

static void print_hosts(struct report_section *section, const struct tally *hosts)
{
    TALLY_EACH(host, hosts)
    {
        if (!report_section_line(section, 0))
            continue;
        report_section_field(section, "", host, "target");
        put_traffic(host);
        report_section_field(section, ", at ", host, "address");
        putchar('\n');
    }
}

static void print_rows(struct report_section *section, const struct tally *rows)
{
    TALLY_EACH(row, rows)
    {
        if (!report_section_line(section, 0))
            continue;
        const char *verdict = json_get_name(row, "verdict");
        const char *by = json_get_name(row, "by");
        report_section_time(row);
        fputs(verdict ? verdict : json_get_name(row, "kind"), stdout);
        report_section_field(section, " ", row, "op");
        report_section_field(section, " ", row, "target");
        report_section_count(json_get_int(row, "count"));
        if (by && !text_equal(by, "person") && !text_equal(by, "rule"))
            printf("  (%s)", by);
        report_section_field(section, "  by ", row, text_equal(by, "rule") ? "rule" : "who");
        report_section_field(section, " for ", row, "lifetime");
        report_section_field(section, ": ", row, "reason");
        putchar('\n');
    }
}

void report_text_print_run(const struct report_style *style, const struct audit_run *run,
                           const struct report *report)
{
    static const struct {
        const char *heading;
        enum report_list list;
        void (*print)(struct report_section *section, const struct tally *list);
    } sections[] = {
        { "Secrets read", REPORT_SECRETS, print_secrets },
        { "Hosts", REPORT_HOSTS, print_hosts },
        { "Refusals", REPORT_REFUSALS, print_rows },
        { "Answers", REPORT_ANSWERS, print_rows },
        { "Files created", REPORT_FILES, print_created },
        { "Files changed", REPORT_FILES, print_changed },
        { "Files deleted", REPORT_FILES, print_deleted },
        { "Files created and removed again", REPORT_FILES, print_temporary },
        { "Notes and changes to rules", REPORT_NOTES, print_rows },
        { "Commands", REPORT_COMMANDS, report_tree_print },
    };
    print_heading(style, run);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct report_section section = report_section_open(style, run, sections[i].heading);
        const struct tally *list = &report->lists[sections[i].list];
        sections[i].print(&section, list);
        report_section_close(&section, list->omitted);
    }
}
