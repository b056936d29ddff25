#include "policies/request.h"
#include "share/base/columns.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"
#include "tui/cli/print/question_text.h"
#include "tui/client/live_runs.h"
#include "tui/client/missed_requests.h"

#include <inttypes.h>

static void add_target(struct columns *table, struct json_object *request, const char *home)
{
    AUTO_FREE char *target = json_get_text(request, "target");
    AUTO_FREE char *address = json_get_text(request, "address");
    const char *kind = json_get_name(request, "kind") ?: "?";
    const char *op = json_get_name(request, "op") ?: kind;
    bool file = text_equal(kind, "read") || text_equal(kind, "write");
    AUTO_FREE char *shown = file ? path_abbreviate(target ?: "", home) : string_copy(target ?: "");
    if (text_equal(op, kind) || text_equal(op, "request"))
        columns_add(table, "%s", kind);
    else
        columns_add(table, "%s (%s)", kind, op);
    AUTO_FREE char *other = text_equal(op, "rename") ? json_get_text(request, "other") : NULL;
    AUTO_FREE char *other_shown = other ? path_abbreviate(other, home) : NULL;
    if (other)
        columns_add(table, "%s (its other end is %s)", shown, other_shown);
    else
        columns_add(table, "%s%s%s", shown, address ? " at " : "", address ?: "");
}

static void print_table(struct json_object *requests)
{
    static const char *const headings[] = {
        "ID", "", "RUN", "AGE", "COUNT", "KIND", "TARGET", NULL
    };
    AUTO_FREE char *home = xdg_home();
    AUTO_COLUMNS struct columns table = { 0 };
    bool any_sensitive = false;
    columns_start(&table, headings);
    for (size_t i = 0; i < json_object_array_length(requests); i++) {
        struct json_object *request = json_object_array_get_idx(requests, i);
        AUTO_FREE char *run = json_get_text(request, "run_name");
        bool sensitive = json_get_bool(request, "sensitive");
        any_sensitive |= sensitive;
        columns_add(&table, "%" PRId64, json_get_int(request, "id"));
        columns_add(&table, "%s", sensitive ? "!" : "");
        columns_add(&table, "%s", run ?: "");
        columns_add(&table, "%s",
                    duration_label(clock_wall_ms() - json_get_int(request, "asked_ms")).text);
        columns_add(&table, "%" PRId64, json_get_int(request, "count"));
        add_target(&table, request, home);
    }
    columns_print(&table);
    if (any_sensitive)
        puts("\n! is sensitive: an `ask` rule guards it.");
    question_text_print(requests);
}

static void print_requests(const struct arguments *arguments, struct json_object *requests)
{
    size_t count = json_object_array_length(requests);
    if (arguments_flag(arguments, "quiet")) {
        for (size_t i = 0; i < count; i++)
            printf("%" PRId64 "\n", json_get_int(json_object_array_get_idx(requests, i), "id"));
    } else if (arguments_flag(arguments, "json")) {
        print_json_array(requests);
    } else if (count) {
        print_table(requests);
        if (arguments_flag(arguments, "missed"))
            puts("\n'gatehouse allow --missed' offers rules for them.");
    } else {
        notice_print(arguments_flag(arguments, "missed") ? "nothing was missed" : "nothing waits");
    }
}

static int pending(const struct arguments *arguments, struct error *error)
{
    const char *run = arguments_value(arguments, "run");
    const char *kind = arguments_value(arguments, "kind");
    bool block = arguments_flag(arguments, "wait");
    struct waiting_filter filter = { .kind = kind_parse(kind) };
    if (kind && filter.kind < 0)
        return arguments_refuse(arguments, "--kind is read, write, exec, connect or http, not %s",
                                kind);
    bool missed = arguments_flag(arguments, "missed");
    if (missed && block)
        return arguments_refuse(arguments, "--missed lists the past, so it cannot --wait");
    AUTO_JSON struct json_object *requests = NULL;
    int result = run && !missed ? live_runs_find(run, &filter.run, error) : 0;
    if (result == 0)
        result = missed ? missed_requests_list(run, filter.kind, &requests, error)
                        : live_runs_waiting(&filter, block, &requests, error);
    if (result == 0)
        print_requests(arguments, requests);
    return result;
}

const struct subcommand cmd_pending = {
    .name = "pending",
    .summary = "List the requests that wait for an answer",
    .group = GROUP_ANSWERS,
    .options =
        (const struct option_spec[]){
            { "wait", NULL, "wait until a current or future run has a request", 0 },
            { "missed", NULL, "list past requests that nobody answered", 0 },
            { "run", "RUN", "only this run's", 0 },
            { "kind", "read|write|exec|connect|http", "only this kind", 0 },
            { "quiet", NULL, "print only the ids", 'q' },
            { "json", NULL, "one JSON object a line", 0 },
            { 0 },
        },
    .run = pending,
};
