#include "tui/cli/print/report_lists.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/cli/print/report_tree.h"

#include <stdio.h>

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

static void print_files(struct report_section *section, const struct tally *files,
                        const char *change)
{
    TALLY_EACH(file, files)
    {
        if (!text_equal(json_get_name(file, "change"), change) || !report_section_line(section, 0))
            continue;
        report_section_field(section, "", file, "path");
        report_section_field(section, "  moved from ", file, "from");
        report_section_field(section, "  moved to ", file, "to");
        report_section_field(section, "  by ", file, "command");
        putchar('\n');
    }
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
    print_files(section, files, "temporary");
}

static void print_secrets(struct report_section *section, const struct tally *secrets)
{
    TALLY_EACH(secret, secrets)
    {
        report_section_line(section, 0);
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
        AUTO_FREE char *traffic = run_summary_traffic(host);
        printf("  %s", traffic);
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

void report_lists_print(const struct report_style *style, const struct audit_run *run,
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
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct report_section section = report_section_open(style, run, sections[i].heading);
        const struct tally *list = &report->lists[sections[i].list];
        sections[i].print(&section, list);
        report_section_close(&section, list->omitted);
    }
}
