#include "share/base/columns.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/control/run_json.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"
#include "tui/client/live_runs.h"

#include <inttypes.h>

enum { MAX_COMMAND = 60 };

struct ps_listing {
    struct json_object *live;
    struct json_object *runs;
};

static struct json_object *describe_from_history(const struct audit_run *record)
{
    struct json_object *run = run_record_to_json(record);
    json_set_text(run, "state", record->state);
    if (!text_equal(record->state, "running") && !text_equal(record->state, "died")) {
        json_set_int(run, "ended_ms", record->ended_ms);
        json_set_int(run, "status", record->status);
        json_set_int(run, "refusals", record->refusals);
        json_set_int(run, "waited_ms", record->waited_ms);
    }
    return run;
}

static int add_record(const struct audit_run *record, void *data)
{
    const struct ps_listing *listing = data;
    struct json_object *run = NULL;
    for (size_t i = 0; i < json_object_array_length(listing->live); i++)
        if (json_get_int(json_object_array_get_idx(listing->live, i), "id") == record->id)
            run = json_object_get(json_object_array_get_idx(listing->live, i));
    json_object_array_add(listing->runs, run ?: describe_from_history(record));
    return 0;
}

static void add_state(struct columns *table, struct json_object *run)
{
    const char *state = json_get_name(run, "state") ?: "?";
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, state);
    if (text_equal(state, "waiting"))
        buffer_add_format(&text, " (%" PRId64 ")", json_get_int(run, "waiting"));
    else if (json_get(run, "status", json_type_int))
        buffer_add_format(&text, " (%" PRId64 ")", json_get_int(run, "status"));
    if (json_get_int(run, "refusals"))
        buffer_add_format(&text, ", %" PRId64 " refused", json_get_int(run, "refusals"));
    columns_add(table, "%s", text.data);
}

static void add_usage(struct columns *table, struct json_object *run)
{
    bool live = json_get(run, "processes", json_type_int);
    int64_t until_ms = live ? clock_wall_ms() : json_get_int(run, "ended_ms");
    columns_add(table, "%s",
                until_ms ? duration_label(until_ms - json_get_int(run, "started_ms")).text : "-");
    int64_t waited_ms = json_get_int(run, "waited_ms");
    columns_add(table, "%s", waited_ms ? duration_label(waited_ms).text : "-");
    if (live)
        columns_add(table, "%" PRId64, json_get_int(run, "processes"));
    else
        columns_add(table, "-");
    columns_add(table, "%s", live ? size_label(json_get_int(run, "memory")).text : "-");

    AUTO_BUFFER struct buffer text = { 0 };
    struct json_object *ports = json_get(run, "ports", json_type_array);
    for (size_t i = 0; ports && i < json_object_array_length(ports); i++) {
        struct json_object *port = json_object_array_get_idx(ports, i);
        buffer_add_format(&text, "%s%" PRId64 ":%" PRId64, i ? "," : "",
                          json_get_int(port, "host_port"), json_get_int(port, "run_port"));
    }
    columns_add(table, "%s", text.data ?: "-");
}

static void add_command(struct columns *table, const char *command)
{
    size_t size = strlen(command);
    size = size < MAX_COMMAND ? size : MAX_COMMAND;
    while (size && (command[size] & 0xc0) == 0x80)
        size--;
    columns_add(table, "%.*s%s", (int)size, command, command[size] ? "..." : "");
}

static void print_table(struct json_object *runs)
{
    static const char *const headings[] = { "ID",        "NAME",    "STATE",  "TIME",
                                            "WAITED",    "PROCS",   "MEMORY", "PORTS",
                                            "WORKSPACE", "COMMAND", NULL };
    AUTO_FREE char *home = xdg_home();
    AUTO_COLUMNS struct columns table = { 0 };
    columns_start(&table, headings);
    for (size_t i = 0; i < json_object_array_length(runs); i++) {
        struct json_object *run = json_object_array_get_idx(runs, i);
        AUTO_FREE char *name = json_get_text(run, "name");
        AUTO_FREE char *workspace = json_get_text(run, "workspace");
        AUTO_FREE char *shown = path_abbreviate(workspace ?: "", home);
        AUTO_FREE char *command = json_get_text(run, "command");
        columns_add(&table, "%" PRId64, json_get_int(run, "id"));
        columns_add(&table, "%s", name ?: "");
        add_state(&table, run);
        add_usage(&table, run);
        columns_add(&table, "%s", shown);
        add_command(&table, command ?: "");
    }
    columns_print(&table);
}

static int ps(const struct arguments *arguments, struct error *error)
{
    bool all = arguments_flag(arguments, "all");
    AUTO_JSON struct json_object *live = live_runs_list(false);
    AUTO_JSON struct json_object *runs = all ? json_object_new_array() : json_object_get(live);
    if (all) {
        AUTO_AUDIT struct audit *audit = NULL;
        int result = audit_open(&audit, error);
        if (result == 0)
            result = audit_run_each(audit, add_record, &(struct ps_listing){ live, runs }, error);
        if (result < 0)
            return result;
    }
    if (arguments_flag(arguments, "json")) {
        print_json_array(runs);
    } else if (json_object_array_length(runs)) {
        print_table(runs);
    } else {
        notice_print("no runs; start one with 'gatehouse run -- COMMAND'");
    }
    return 0;
}

const struct subcommand cmd_ps = {
    .name = "ps",
    .summary = "List the live runs",
    .group = GROUP_RUNS,
    .options =
        (const struct option_spec[]){
            { "all", NULL, "also those that have ended", 'a' },
            { "json", NULL, "one JSON object a line", 0 },
            { 0 },
        },
    .run = ps,
};
