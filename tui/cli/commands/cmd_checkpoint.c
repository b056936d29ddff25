#include "audit/undo/undo.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/rules/policy_files.h"
#include "tui/cli/options/history_options.h"
#include "tui/client/control_client.h"

#include <inttypes.h>

static void print_checkpoint(const struct audit_run *run, const struct journal_record *record,
                             bool json)
{
    struct label time = time_label(record->time_ns / 1000000);
    if (!json) {
        AUTO_FREE char *name = text_safe(record->other);
        printf("%3" PRIu64 "  %s%s%s\n", record->value, time.text, name[0] ? "  " : "", name);
        return;
    }
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_int(object, "run", run->id);
    json_set_int(object, "checkpoint", (int64_t)record->value);
    json_set_text(object, "name", record->other[0] ? record->other : NULL);
    json_set_text(object, "time", time.text);
    json_print_line(object);
}

static int list(struct audit *audit, const struct audit_run *run, bool json, struct error *error)
{
    AUTO_READING struct loaded_journal reading = NO_READING;
    int result =
        journal_load_open(&reading, audit, run, error) ?: journal_load_read(&reading, false, error);
    for (size_t i = 0; i < reading.records.count && result == 0; i++)
        if (reading.records.items[i].type == RECORD_CHECKPOINT)
            print_checkpoint(run, &reading.records.items[i], json);
    return result;
}

static int take(const struct audit_run *run, const char *name, bool json, struct error *error)
{
    AUTO_JSON struct json_object *message = control_client_message("checkpoint");
    AUTO_JSON struct json_object *reply = NULL;
    json_set_text(message, "name", name);
    int result = control_client_ask(run->id, message, &reply, error);
    if (result == -ENOENT)
        return error_message(error, result,
                             "run %" PRId64 " has ended, so it can take no checkpoint", run->id);
    if (result < 0)
        return result;
    struct journal_record record = { .time_ns = record_clock_ns(),
                                     .value = (uint64_t)json_get_int(reply, "checkpoint"),
                                     .other = name ? name : "" };
    if (json)
        print_checkpoint(run, &record, true);
    else
        printf("Checkpoint %" PRIu64 ". To come back: gatehouse undo %" PRId64 " --to %" PRIu64
               "\n",
               record.value, run->id, record.value);
    return 0;
}

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_RUN_OPERANDS struct run_operands operands = { 0 };
    const char *name = arguments->operands.items[1];
    bool json = arguments_flag(arguments, "json"), listing = arguments_flag(arguments, "list");
    if (name && listing)
        return arguments_refuse(arguments, "--list takes no name");
    if (name && !point_name_is_free(name))
        return arguments_refuse(arguments, "'%s' would mean something else to `undo --to`", name);
    int result = run_operands_read(arguments, 0, &operands, error);
    if (result < 0)
        return result;
    return listing ? list(operands.audit, operands.run, json, error)
                   : take(operands.run, name, json, error);
}

const struct subcommand cmd_checkpoint = {
    .name = "checkpoint",
    .operands = "RUN [NAME]",
    .summary = "Mark a point in a live run that `undo --to` can come back to",
    .group = GROUP_UNDO,
    .options =
        (const struct option_spec[]){
            { "list", NULL, "show the run's checkpoints, and take none", 0 },
            { "json", NULL, "one JSON object a line", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
