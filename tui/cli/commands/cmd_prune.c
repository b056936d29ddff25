#include "audit/query/parse_time.h"
#include "audit/store/audit_run.h"
#include "audit/store/run_output.h"
#include "audit/write/prune.h"
#include "supervisor/known/known_folder.h"
#include "supervisor/system/system_upkeep.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"
#include "tui/work/work.h"

#include <inttypes.h>

static void print_json(const struct audit_prune *prune, const struct work_prune *work)
{
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_int(object, "runs", prune->runs);
    json_set_int(object, "rows", prune->entries);
    json_set_int(object, "bytes_before", prune->bytes_before);
    json_set_int(object, "bytes_after", prune->bytes_after);
    json_set_int(object, "dropped_work", (int64_t)work->dropped);
    json_set_bool(object, "dry_run", prune->dry_run);
    json_print_line(object);
}

static void print_text(const struct audit_prune *prune, const struct work_prune *work)
{
    printf("%s %" PRId64 " run%s with %" PRId64 " rows; the history takes %s",
           prune->dry_run ? "Would remove" : "Removed", prune->runs, prune->runs == 1 ? "" : "s",
           prune->entries, size_label(prune->bytes_after).text);
    if (prune->bytes_after < prune->bytes_before)
        printf(", down from %s", size_label(prune->bytes_before).text);
    puts(".");
    if (work->dropped)
        printf("%s the dropped work of %zu run%s.\n", prune->dry_run ? "Would delete" : "Deleted",
               work->dropped, work->dropped == 1 ? "" : "s");
    if (work->waiting)
        printf("The work of %zu run%s waits and stays; 'gatehouse review' shows it.\n",
               work->waiting, work->waiting == 1 ? "" : "s");
}

/* A history that cannot be read is no reason to forget a run. */
static bool is_in_history(int64_t id, int64_t started_ms, void *audit)
{
    struct error ignored;
    struct audit_run *run;
    struct label number;
    snprintf(number.text, sizeof number.text, "%" PRId64, id);
    int result = audit_run_find(audit, number.text, &run, &ignored);
    bool is_there = result < 0 ? result != -ENOENT : run->id == id && run->started_ms == started_ms;
    audit_run_free(run);
    return is_there;
}

static int run(const struct arguments *arguments, struct error *error)
{
    const char *age = arguments_value(arguments, "older-than");
    const char *size = arguments_value(arguments, "max-size");
    struct audit_prune prune = { .max_bytes = -1, .dry_run = arguments_flag(arguments, "dry-run") };
    int64_t number;
    if (!age && !size)
        return arguments_refuse(arguments, "prune needs --older-than or --max-size");
    /* Elsewhere a bare number means seconds or bytes. Here a forgotten unit would remove the whole
     * history. */
    if (age && number_parse(age, 1, INT64_MAX, &number))
        return arguments_refuse(arguments, "--older-than needs a unit, as in %sd", age);
    if (size && number_parse(size, 1, INT16_MAX, &number))
        return arguments_refuse(arguments, "--max-size needs a unit, as in %sM", size);
    if (age && parse_time(age, clock_wall_ms() + 1, &prune.before_ms, error) < 0)
        return arguments_refuse(arguments, "%s", error->message);
    if (size && !size_parse(size, &prune.max_bytes))
        return arguments_refuse(arguments, "'%s' is not a size; try 500M or 2G", size);

    AUTO_AUDIT struct audit *audit = NULL;
    struct work_prune work = { prune.before_ms, .dry_run = prune.dry_run };
    int result = audit_open_to_write(&audit, error) ?: work_prune(audit, &work, error);
    AUTO_BUFFER struct buffer spared = work.runs;
    prune.spared = (const int64_t *)spared.data;
    prune.spared_count = spared.length / sizeof *prune.spared;
    if (result == 0) {
        AUTO_METER struct progress_meter meter;
        progress_meter_start(&meter, audit);
        result = audit_prune(audit, &prune, error);
    }
    if (result < 0)
        return result;
    if (!prune.dry_run) {
        known_folder_prune();
        run_output_prune(audit);
        system_prune(is_in_history, audit);
    }
    if (arguments_flag(arguments, "json"))
        print_json(&prune, &work);
    else
        print_text(&prune, &work);
    if (size && !prune.dry_run && prune.bytes_after > prune.max_bytes)
        notice_print(
            "that is still over %s: live runs, waiting work and saved rules are never pruned",
            size);
    return 0;
}

const struct subcommand cmd_prune = {
    .name = "prune",
    .summary = "Remove old runs from the history",
    .details = "Removes whole runs with their output, oldest first. The remaining history still\n"
               "passes `verify`. Live runs, saved rules, and runs whose work waits for `merge`\n"
               "are kept. Systems keep their content, and lose only what `undo` needed. prune\n"
               "also deletes the known versions of projects that no longer exist, and work that\n"
               "was dropped before --older-than.",
    .group = GROUP_HISTORY,
    .options =
        (const struct option_spec[]){
            { "older-than", "TIME", "runs that ended before this: 30d, 2026-12-01", 0 },
            { "max-size", "SIZE", "remove runs until the history fits this size: 500M", 0 },
            { "dry-run", NULL, "only say what would be removed", 0 },
            { "json", NULL, "print the result as JSON", 0 },
            { 0 },
        },
    .run = run,
};
