#include "tui/cli/print/report_text.h"

#include "audit/report/effects_print.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/cli/print/print.h"
#include "tui/cli/print/report_lists.h"
#include "tui/cli/print/report_tree.h"

#include <inttypes.h>

/* Lines of a summary: for the findings of one kind, and for the commands. */
enum { MAX_FINDINGS = 5, MAX_COMMANDS = 10 };

enum { MAX_COMMAND_BYTES = 40 };

static void put_command(const struct report_section *section, const char *before,
                        const char *command)
{
    bool cut = !section->style->all && strlen(command) > MAX_COMMAND_BYTES;
    AUTO_FREE char *brief = cut ? string_format("%.*s...", MAX_COMMAND_BYTES, command) : NULL;
    report_section_put(section, before, brief ?: command);
}

static void print_exposed_secret(struct report_section *section,
                                 const struct exposed_secret *secret)
{
    size_t others = secret->reader_count - secret->readers.count;
    if (!report_section_line(section, 1))
        return;
    report_section_time(secret->first);
    report_section_path(section, "", secret->path);
    for (size_t i = 0; i < secret->readers.count; i++)
        put_command(section, i ? "; " : "  read by ", secret->readers.items[i]);
    printf(others ? " and %zu more\n" : "\n", others);
}

static void print_exposed_host(struct report_section *section, const struct exposure *exposure,
                               const struct exposed_host *host)
{
    AUTO_FREE char *traffic = run_summary_traffic(host->sent);
    if (!report_section_line(section, 1))
        return;
    report_section_time(host->sent);
    report_section_path(section, "to ", host->target);
    printf("  %s", traffic);
    put_command(section, ", first by ", host->sender);
    if (host->secrets < exposure->secret_count)
        report_section_path(section, "  (only before the read of ",
                            exposure->secrets[host->secrets].path);
    fputs(host->secrets < exposure->secret_count ? ")" : "", stdout);
    puts(json_get_bool(host->sent, "open_before") ? "  (open already)" : "");
}

void report_text_print_exposed(struct report_style *style, const struct audit_run *run,
                               const struct report *report)
{
    AUTO_EXPOSURE struct exposure exposure;
    exposure_find(&exposure, run, report);
    if (!exposure.secret_count)
        return;
    if (!style->alerts)
        puts(style->markdown ? "## Secrets read before data was sent\n"
                             : "SECRETS READ BEFORE DATA WAS SENT");
    style->alerts = true;
    struct report_section section = report_section_open(style, run, NULL);
    report_section_line(&section, 0);
    printf("Run %" PRId64, run->id);
    report_section_put(&section, " ", run->name);
    printf(", %s\n", print_time_label(json_get_int(exposure.secrets->first, "time_ms"), "%F").text);
    for (size_t i = 0; i < exposure.secret_count; i++)
        print_exposed_secret(&section, &exposure.secrets[i]);
    report_section_close(&section, 0);
    section = report_section_open(style, run, NULL);
    for (size_t i = 0; i < exposure.host_count; i++)
        print_exposed_host(&section, &exposure, &exposure.hosts[i]);
    report_section_close(&section, report_sent(report, exposure.secrets->first)->omitted);
}

void report_text_print_verdict(const struct report_style *style)
{
    if (!style->alerts)
        puts("No secret was read before data was sent.");
}

static void print_heading(const struct report_style *style, const struct run_summary *summary)
{
    const struct audit_run *run = summary->run;
    struct report_section section = report_section_open(style, run, NULL);
    AUTO_FREE char *ending = run_summary_ending(run);
    AUTO_FREE char *totals = run_summary_totals(summary);
    AUTO_FREE char *own_hosts = run_summary_own_hosts(summary);
    printf("\n%s %" PRId64, style->markdown ? "## Run" : "RUN", run->id);
    report_section_put(&section, " ", run->name);
    report_section_path(&section, "  in ", run->workspace);
    puts(style->markdown ? "\n" : "");
    report_section_line(&section, 0);
    report_section_fit(&section, 0, run->command);
    report_section_line(&section, 0);
    printf("Started %s; %s\n", print_time_label(run->started_ms, "%F %T %Z").text, ending);
    if (*totals && report_section_line(&section, 0))
        puts(totals);
    if (*own_hosts && report_section_line(&section, 0))
        report_section_fit(&section, printf("The agent itself: "), own_hosts);
    if (text_equal(run->reads, "walled") && report_section_line(&section, 0))
        puts("Reads were walled, not traced: those inside the walls are not on record");
}

static void print_findings(const struct report_style *style, const struct run_summary *summary)
{
    struct report_section section = report_section_open(style, summary->run, "Needs a look");
    int width = 0;
    for (size_t i = 0; i < summary->finding_count && !style->markdown; i++)
        if ((int)strlen(summary->findings[i].where) > width)
            width = (int)strlen(summary->findings[i].where);
    for (size_t i = 0; i < summary->finding_count; i++) {
        const struct finding *finding = &summary->findings[i];
        if (!style->all && (!i || finding[-1].kind != finding->kind))
            section.room = MAX_FINDINGS;
        if (report_section_line(&section, 0))
            report_section_fit(&section, printf("%-*s  ", width, finding->where), finding->text);
        if (!style->all && (i + 1 == summary->finding_count || finding[1].kind != finding->kind))
            report_section_close(&section, 0);
    }
}

/* A line of parts that is being gathered. */
struct work_line {
    struct report_section *section;
    struct buffer text;
};

static void end_work_line(struct work_line *line)
{
    if (line->text.length && report_section_line(line->section, 0))
        report_section_fit(line->section, 0, line->text.data);
    buffer_release(&line->text);
}

/* The other kinds of effect are printed as findings. */
static void add_work(enum effect_kind kind, const char *text, void *data)
{
    struct work_line *line = data;
    size_t room = line->section->style->markdown ? 0 : print_room(strlen("  ; "));
    if (kind != EFFECT_HOST && kind != EFFECT_CHANGE && kind != EFFECT_BRANCH &&
        kind != EFFECT_PACKAGE && kind != EFFECT_KINDS)
        return;
    if (line->text.length + strlen(text) > room)
        end_work_line(line);
    buffer_add_format(&line->text, "%s%s", line->text.length ? "; " : "", text);
}

static void print_work(struct report_section *section, const struct step_effects *effects)
{
    struct work_line line = { .section = section };
    effects_print_parts(section->run, effects, add_work, &line);
    end_work_line(&line);
}

static void print_prompt(const struct report_style *style, const struct run_summary *summary,
                         const struct audit_prompt *prompt, const struct effects_sum *sum)
{
    if (!run_summary_covers(summary, prompt->started_ms, prompt->ended_ms) && !sum->steps)
        return;
    AUTO_FREE char *heading = string_format(
        "Prompt %" PRId64 ", %s, %" PRId64 " step%s", prompt->number,
        print_time_label(prompt->started_ms, "%T").text, sum->steps, sum->steps == 1 ? "" : "s");
    struct report_section section = report_section_open(style, summary->run, heading);
    report_section_line(&section, 0);
    report_section_fit(&section, printf("asked: "),
                       *prompt->text ? prompt->text : "(not recorded)");
    print_work(&section, &sum->total);
    if (prompt->answer && *prompt->answer && report_section_line(&section, 0))
        report_section_fit(&section, printf("answered: "), prompt->answer);
}

void report_text_print_run(const struct report_style *style, const struct run_summary *summary,
                           const struct report *report)
{
    const struct audit_run *run = summary->run;
    const struct audit_prompts *prompts = effects_prompts(summary->effects);
    print_heading(style, summary);
    print_findings(style, summary);
    struct report_section section =
        report_section_open(style, run, prompts->count ? "Before the first prompt" : "What it did");
    print_work(&section, &summary->by_prompt[0].total);
    for (size_t i = 0; i < prompts->count; i++)
        print_prompt(style, summary, &prompts->items[i], &summary->by_prompt[i + 1]);
    if (style->all)
        return report_lists_print(style, run, report);
    section = report_section_open(style, run, "Commands");
    section.room = MAX_COMMANDS;
    if (!prompts->count)
        report_tree_print(&section, &report->lists[REPORT_COMMANDS]);
    report_section_close(&section, 0);
    printf("\n`gatehouse timeline %" PRId64 "` has each step, and `report %" PRId64
           " --all` every list.\n",
           run->id, run->id);
}
