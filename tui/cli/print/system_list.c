#include "tui/cli/print/system_list.h"

#include "share/base/columns.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/sandbox/plan/system_packages.h"
#include "supervisor/system/host_packages.h"
#include "supervisor/system/layer_merge.h"
#include "supervisor/system/system_history.h"
#include "tui/cli/print/print.h"

#include <inttypes.h>

struct layer_size {
    int64_t bytes;
    size_t users; /* the stacks that have it */
};

struct listed_system {
    struct system system;
    char *live_runs;
    int64_t bytes;
    enum host_state host;
    struct hash_table layers; /* id -> struct layer_size; only for snapshots */
};

static void listed_system_release(struct listed_system *listed)
{
    system_release(&listed->system);
    free(listed->live_runs);
    hash_table_release(&listed->layers, free);
}

static void measure_stack(struct listed_system *listed, const struct layer_stack *stack,
                          struct hash_table *seen)
{
    for (size_t i = 0; i < stack->count; i++) {
        const struct layer_id *id = &stack->layers[i].id;
        struct layer_size *size = hash_table_get(&listed->layers, id, sizeof *id);
        if (!size) {
            AUTO_FREE char *tree = layer_tree_path(listed->system.folder, id);
            size = memory_new(sizeof *size);
            size->bytes = layer_measure(tree, seen);
            hash_table_put(&listed->layers, id, sizeof *id, size);
        }
        size->users++;
    }
}

static void measure(struct listed_system *listed, bool snapshots)
{
    const struct system_state *state = &listed->system.state;
    struct hash_table seen = { 0 };
    listed->bytes = layer_measure(listed->system.folder, &seen);
    hash_table_release(&seen, NULL);
    if (snapshots && state->snapshot_count)
        measure_stack(listed, &state->stack, &seen);
    for (size_t i = 0; snapshots && i < state->snapshot_count; i++)
        measure_stack(listed, &state->snapshots[i].stack, &seen);
    hash_table_release(&seen, NULL);
}

/* With `own`, counts only the layers that no other stack shares. */
static int64_t stack_bytes(const struct listed_system *listed, const struct layer_stack *stack,
                           bool own)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct layer_size *size =
            hash_table_get(&listed->layers, &stack->layers[i].id, sizeof stack->layers->id);
        bytes += !own || size->users == 1 ? size->bytes : 0;
    }
    return bytes;
}

/* The last run that changed more than caches, or 0. */
static int64_t last_run(const struct layer_stack *stack)
{
    for (size_t i = stack->count; i-- > 0;)
        if (!stack->layers[i].only_caches)
            return stack->layers[i].run;
    return 0;
}

static void set_last_run(struct json_object *object, const struct layer_stack *stack)
{
    int64_t run = last_run(stack);
    json_object_object_add(object, "last_run", run ? json_object_new_int64(run) : NULL);
}

static void add_last_run(struct columns *table, const struct layer_stack *stack)
{
    if (last_run(stack))
        columns_add(table, "run %" PRId64, last_run(stack));
    else
        columns_add(table, "-");
}

static enum host_state compare_with_host(const struct system *system)
{
    AUTO_STRINGS struct string_list trees = { 0 };
    AUTO_HOST_CHANGE struct host_change change = { 0 };
    struct error ignored;
    layer_stack_add_trees(&system->state.stack, system->folder, &trees);
    if (system->state.base == SYSTEM_BASE_HOST)
        host_packages_compare(system->folder, &trees, &change, &ignored);
    return change.state;
}

static bool project_is_gone(const struct system_state *state)
{
    return access(state->project, F_OK) < 0 && errno == ENOENT;
}

static void print_json(const struct listed_system *listed)
{
    static const char *const host_states[] = { "same", "merged", "clashes", "unmerged" };
    const struct system_state *state = &listed->system.state;
    AUTO_JSON struct json_object *object = json_object_new_object();
    struct json_object *snapshots = json_object_new_array();
    json_set_text(object, "name", state->name);
    json_set_text(object, "project", state->project);
    json_set_text(object, "base", state->base == SYSTEM_BASE_IMAGE ? "image" : "host");
    json_set_text(object, "description", state->description);
    json_set_text(object, "created", time_label(state->created_ms).text);
    json_set_int(object, "bytes", listed->bytes);
    json_set_int(object, "layers", (int64_t)state->stack.count);
    set_last_run(object, &state->stack);
    json_set_text(object, "host_packages",
                  state->base == SYSTEM_BASE_HOST ? host_states[listed->host] : NULL);
    json_set_bool(object, "in_use", listed->live_runs);
    json_object_object_add(object, "snapshots", snapshots);
    for (size_t i = 0; i < state->snapshot_count; i++) {
        const struct system_snapshot *snapshot = &state->snapshots[i];
        struct json_object *item = json_object_new_object();
        json_set_text(item, "label", snapshot->label);
        json_set_text(item, "created", time_label(snapshot->created_ms).text);
        json_set_int(item, "bytes", stack_bytes(listed, &snapshot->stack, false));
        json_set_int(item, "own_bytes", stack_bytes(listed, &snapshot->stack, true));
        set_last_run(item, &snapshot->stack);
        json_set_bool(item, "current", layer_stacks_match(&snapshot->stack, &state->stack));
        json_object_array_add(snapshots, item);
    }
    json_print_line(object);
}

static void add_row(struct columns *table, const struct listed_system *listed)
{
    const struct system_state *state = &listed->system.state;
    AUTO_BUFFER struct buffer labels = { 0 };
    for (size_t i = 0; i < state->snapshot_count; i++)
        buffer_add_format(&labels, "%s%s", i ? ", " : "", state->snapshots[i].label);
    columns_add(table, "%s", listed->system.reference);
    columns_add(table, "%.60s", state->description);
    columns_add(table, "%s", size_label(listed->bytes).text);
    add_last_run(table, &state->stack);
    columns_add(table, "%s", listed->live_runs ?: "-");
    if (labels.length > 40)
        columns_add(table, "%s and %zu older", state->snapshots[state->snapshot_count - 1].label,
                    state->snapshot_count - 1);
    else
        columns_add(table, "%s", labels.data ?: "-");
}

static void add_snapshot_rows(struct columns *table, const struct listed_system *listed)
{
    const struct system_state *state = &listed->system.state;
    for (size_t i = 0; i < state->snapshot_count; i++) {
        const struct system_snapshot *snapshot = &state->snapshots[i];
        columns_add(table, "%s%s", snapshot->label,
                    layer_stacks_match(&snapshot->stack, &state->stack) ? " (current)" : "");
        columns_add(table, "%s", print_time_label(snapshot->created_ms, "%F %R").text);
        add_last_run(table, &snapshot->stack);
        columns_add(table, "%s", size_label(stack_bytes(listed, &snapshot->stack, false)).text);
        columns_add(table, "%s", size_label(stack_bytes(listed, &snapshot->stack, true)).text);
    }
}

static void add_warnings(struct string_list *warnings, const struct listed_system *listed)
{
    const struct system *system = &listed->system;
    if (listed->host == HOST_CLASHES)
        string_list_give(warnings,
                         string_format("the packages of %s clash with the host's; `gatehouse run "
                                       "--system %s -- " REPAIR_COMMAND "` repairs it",
                                       system->reference, system->reference));
    if (listed->host == HOST_UNMERGED)
        string_list_give(warnings,
                         string_format("the host's packages have changed since %s changed its own",
                                       system->reference));
    if (project_is_gone(&system->state))
        string_list_give(warnings, string_format("the project of %s no longer exists; `gatehouse "
                                                 "system remove %s` frees its space",
                                                 system->reference, system->reference));
}

int system_list_print(const struct string_list *folders, struct system_listing listing)
{
    AUTO_COLUMNS struct columns systems = { 0 }, snapshots = { 0 };
    AUTO_STRINGS struct string_list warnings = { 0 };
    int status = 0;
    columns_start(&systems, (const char *const[]){ "NAME", "BASE", "SIZE", "LAST CHANGE",
                                                   "IN USE BY", "SNAPSHOTS", NULL });
    columns_start(&snapshots, (const char *const[]){ "SNAPSHOT", "TAKEN", "LAST CHANGE", "SIZE",
                                                     "REMOVING FREES", NULL });
    for (size_t i = 0; i < folders->count; i++) {
        AUTO(listed_system_release) struct listed_system listed = { 0 };
        struct error error;
        if (system_open_folder(folders->items[i], listing.project, &listed.system, &error) < 0) {
            string_list_add(&warnings, error.message);
            status = EXIT_FAILURE;
            continue;
        }
        /* A full disk is when the sizes are needed most. */
        if (system_refresh(&listed.system, &listed.live_runs, &error) < 0) {
            string_list_add(&warnings, error.message);
            system_release(&listed.system);
            if (system_open_folder(folders->items[i], listing.project, &listed.system, &error) < 0)
                continue;
        }
        measure(&listed, listing.json || listing.snapshots);
        listed.host = compare_with_host(&listed.system);
        add_warnings(&warnings, &listed);
        if (listing.json)
            print_json(&listed);
        else
            add_row(&systems, &listed);
        if (!listing.json && listing.snapshots)
            add_snapshot_rows(&snapshots, &listed);
    }
    if (systems.cells.count > systems.columns)
        columns_print(&systems);
    if (snapshots.cells.count > snapshots.columns) {
        putchar('\n');
        columns_print(&snapshots);
    }
    fflush(stdout);
    for (size_t i = 0; i < warnings.count; i++)
        notice_print("%s", warnings.items[i]);
    return status;
}
