#include "audit/report/report.h"
#include "share/base/text.h"
#include "tui/cli/options/history_options.h"
#include "tui/cli/print/print.h"
#include "tui/cli/print/report_html.h"
#include "tui/cli/print/report_json.h"
#include "tui/cli/print/report_text.h"
#include "tui/client/last_run.h"

struct report_job {
    struct audit *audit;
    struct period period;
    bool json;
    bool html;
    struct report_style style;
    struct progress_meter meter;
    int64_t runs;
    struct error *error;
};

static bool is_in_period(const struct report_job *job, const struct audit_run *run)
{
    return (!run->ended_ms || run->ended_ms >= job->period.since_ms) &&
           (!job->period.until_ms || run->started_ms < job->period.until_ms);
}

static int print_exposed(const struct audit_run *run, void *data)
{
    struct report_job *job = data;
    if (!is_in_period(job, run))
        return 0;
    AUTO(report_release) struct report report;
    report_start(&report);
    int result = report_secrets(job->audit, run->id, job->period, &report, job->error);
    progress_meter_clear(&job->meter);
    if (result < 0)
        return result;
    report_text_print_exposed(&job->style, run, &report);
    return spill_check(report.spill, job->error);
}

static int print_run(const struct audit_run *run, void *data)
{
    struct report_job *job = data;
    if (!is_in_period(job, run))
        return 0;
    job->runs++;
    AUTO(report_release) struct report report;
    report_start(&report);
    AUTO_RUN_SUMMARY struct run_summary summary = { 0 };
    int result = report_run(job->audit, run->id, job->period, &report, job->error);
    if (result == 0 && !job->json)
        result = run_summary_make(&summary, job->audit, run, job->period, &report, job->html,
                                  job->error);
    progress_meter_clear(&job->meter);
    if (result < 0)
        return result;
    if (job->json)
        return report_json_print(run, &report, job->error);
    if (job->html)
        result = report_html_print_run(&summary, &report, job->error);
    else
        report_text_print_run(&job->style, &summary, &report);
    return result ?: spill_check(report.spill, job->error);
}

/* Over one run, or all if that is NULL. */
static int print_report(struct report_job *job, const struct audit_run *run)
{
    bool is_text = !job->json && !job->html;
    int result = 0;
    if (is_text)
        result = run ? print_exposed(run, job)
                     : audit_run_each(job->audit, print_exposed, job, job->error);
    if (result < 0)
        return result;
    if (is_text)
        report_text_print_verdict(&job->style);
    if (job->html)
        report_html_begin(run);
    result = run ? print_run(run, job) : audit_run_each(job->audit, print_run, job, job->error);
    if (result == 0 && job->html)
        report_html_end();
    if (result == 0 && !job->runs)
        notice_print("no run falls in that period");
    return result;
}

static int run(const struct arguments *arguments, struct error *error)
{
    const char *format = arguments_value(arguments, "format");
    struct report_job job = {
        .json = arguments_flag(arguments, "json") || text_equal(format, "json"),
        .html = arguments_flag(arguments, "html") || text_equal(format, "html"),
        .style = { .markdown =
                       arguments_flag(arguments, "markdown") || text_equal(format, "markdown"),
                   .all = arguments_flag(arguments, "all") },
        .error = error,
    };
    int chosen = job.json + job.html + job.style.markdown;
    if (chosen > 1 || (format && !chosen && !text_equal(format, "text")))
        return arguments_refuse(arguments, "choose one format: text, markdown, html or json");
    AUTO_AUDIT struct audit *audit = NULL;
    struct audit_filter filter = { 0 };
    int result = audit_open(&audit, error);
    if (result || (result = history_options_filter(audit, arguments, &filter, error)))
        return result;
    job.audit = audit;
    job.period = (struct period){ filter.since_ms, filter.until_ms };

    struct audit_run *one = NULL;
    if (arguments->operands.count)
        result = last_run_find(audit, arguments->operands.items[0], LAST_OR_ELSEWHERE, &one, error);
    else if (!filter.since_ms && !filter.until_ms)
        result = last_run_find(audit, "last", LAST_OR_ELSEWHERE, &one, error);
    progress_meter_start(&job.meter, audit);
    if (result == 0)
        result = print_report(&job, one);
    audit_run_free(one);
    return result;
}

const struct subcommand cmd_report = {
    .name = "report",
    .operands = "[RUN]",
    .summary = "Sum up what a run ran, read, changed and sent",
    .details = "The report covers the last run, the run that you name, or every run in a period.\n"
               "It starts with the secrets that were read before data was sent. Then it lists\n"
               "what needs your attention, and what each prompt led to. --html prints a single\n"
               "page with every step and its patches, which you can send to somebody else.",
    .group = GROUP_HISTORY,
    .options =
        (const struct option_spec[]){
            { "since", "TIME", "2h, yesterday, 14:00, '2026-12-01 14:00'", 0 },
            { "until", "TIME", "before this time", 0 },
            { "all", NULL, "add every file, host, refusal and command, and shorten nothing", 0 },
            { "format", "text|markdown|html|json", "json has one object for each run", 0 },
            { "markdown", NULL, "the same as --format markdown", 0 },
            { "html", NULL, "the same as --format html", 0 },
            { "json", NULL, "the same as --format json", 0 },
            { 0 },
        },
    .max_operands = 1,
    .run = run,
};
