#include "supervisor/system/system_history.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/system/layer_merge.h"
#include "supervisor/system/system_commit.h"
#include "supervisor/system/system_upkeep.h"

#include <fcntl.h>
#include <inttypes.h>

static int lock_system(struct system *system, struct error *error)
{
    AUTO_BUFFER struct buffer notes = { 0 };
    int lock = system_lock(system, NULL, &notes, error);
    notice_print_lines(notes.data);
    return lock;
}

int system_refresh(struct system *system, char **runs, struct error *error)
{
    AUTO_FD int lock = lock_system(system, error);
    *runs = lock < 0 ? NULL : system_pending_live_runs(lock);
    return lock < 0 ? lock : 0;
}

int system_snapshot(struct system *system, const char *label, struct error *error)
{
    int result = system_check_name("snapshot", label, error);
    if (result == 0 && text_starts(label, UNDO_LABEL_PREFIX))
        result = error_message(error, EINVAL,
                               "labels that start with " UNDO_LABEL_PREFIX " are `undo`'s own");
    AUTO_FD int lock = result < 0 ? result : lock_system(system, error);
    if (lock < 0)
        return lock;
    if (system_state_find_snapshot(&system->state, label))
        return error_message(error, EEXIST,
                             "system %s already has a snapshot named %s; `gatehouse system remove "
                             "%s %s` removes it",
                             system->reference, label, system->reference, label);
    system_state_add_snapshot(&system->state, label, &system->state.stack);
    return system_state_write(lock, &system->state, error);
}

static int no_such_snapshot(const struct system *system, const char *label, struct error *error)
{
    return error_message(error, ENOENT,
                         "system %s has no snapshot named %.80s; `gatehouse system list %s` shows "
                         "those that it has",
                         system->reference, label, system->reference);
}

static const struct system_layer *next_layer(const struct layer_stack *stack, size_t *at,
                                             bool with_caches)
{
    while (*at < stack->count && stack->layers[*at].only_caches && !with_caches)
        ++*at;
    return *at < stack->count ? &stack->layers[(*at)++] : NULL;
}

static bool have_same_layers(const struct layer_stack *a, const struct layer_stack *b,
                             bool with_caches)
{
    for (size_t i = 0, j = 0;;) {
        const struct system_layer *one = next_layer(a, &i, with_caches);
        const struct system_layer *other = next_layer(b, &j, with_caches);
        if (!one || !other)
            return one == other;
        if (!text_equal(one->id.text, other->id.text))
            return false;
    }
}

bool layer_stacks_match(const struct layer_stack *a, const struct layer_stack *b)
{
    return have_same_layers(a, b, false);
}

/* `prune` and a redo remove the snapshots that `undo` leaves, so those do not count. */
static char *save_present(struct system_state *state)
{
    for (size_t i = state->snapshot_count; i-- > 0;)
        if (have_same_layers(&state->snapshots[i].stack, &state->stack, true) &&
            !text_starts(state->snapshots[i].label, UNDO_LABEL_PREFIX))
            return string_copy(state->snapshots[i].label);
    char *label = system_free_label(state, "before-restore");
    system_state_add_snapshot(state, label, &state->stack);
    return label;
}

int system_restore(struct system *system, const char *label, char **before, struct error *error)
{
    struct system_state *state = &system->state;
    AUTO_FD int lock = lock_system(system, error);
    if (lock < 0)
        return lock;
    const struct system_snapshot *snapshot = system_state_find_snapshot(state, label);
    if (!snapshot)
        return no_such_snapshot(system, label, error);
    if (have_same_layers(&snapshot->stack, &state->stack, true))
        return 0;
    struct layer_stack wanted = layer_stack_copy(&snapshot->stack);
    *before = save_present(state);
    layer_stack_release(&state->stack);
    state->stack = wanted;
    return system_state_write(lock, state, error);
}

/* This does not first commit the layers of killed runs, so that it can free space on a full
 * disk. */
int system_remove_snapshot(struct system *system, const char *label, struct error *error)
{
    AUTO_FD int lock = system_state_lock(system->folder, error);
    int result = lock < 0 ? lock : system_state_read(lock, &system->state, error);
    if (result < 0)
        return result;
    struct system_snapshot *snapshot = system_state_find_snapshot(&system->state, label);
    if (!snapshot)
        return no_such_snapshot(system, label, error);
    system_state_remove_snapshot(&system->state, snapshot);
    result = system_state_write(lock, &system->state, error);
    fd_close(&lock);
    if (result == 0)
        system_collect(system);
    return result;
}

/* Layers of caches are merged, and then have the id of the last of their runs. */
static ssize_t find_in_stack(const struct run_layer *layer, const struct layer_stack *stack)
{
    ssize_t found = layer_stack_find(stack, &layer->changes.layer);
    for (size_t i = 0; i < stack->count && found < 0 && layer->only_caches; i++)
        if (stack->layers[i].only_caches && stack->layers[i].run >= layer->run)
            found = (ssize_t)i;
    for (size_t i = stack->count; i-- > 0 && found < 0 && !layer->is_described;)
        if (stack->layers[i].run == layer->run)
            found = (ssize_t)i;
    return found;
}

static void find_place(struct run_layer *layer)
{
    const struct system_state *state = &layer->system.state;
    layer->place = find_in_stack(layer, &state->stack) < 0 ? CHANGES_GONE : CHANGES_IN_SYSTEM;
    for (size_t i = state->snapshot_count; i-- > 0 && layer->place == CHANGES_GONE;) {
        if (!layer->only_caches && find_in_stack(layer, &state->snapshots[i].stack) >= 0) {
            layer->place = CHANGES_IN_SNAPSHOT;
            layer->snapshot = string_copy(state->snapshots[i].label);
        }
    }
}

static void find_live_layer(int lock, int64_t run, struct pending_layer *pending)
{
    struct error ignored;
    AUTO_STRINGS struct string_list ids = { 0 };
    system_pending_list(lock, &ids, &ignored);
    for (size_t i = 0; i < ids.count; i++) {
        if (system_pending_open(lock, ids.items[i], pending) == 0 && pending->run == run)
            return;
        system_pending_release(pending);
    }
}

static int read_layer(struct run_layer *layer, const char *path, struct error *error)
{
    const struct system *system = &layer->system;
    AUTO_PENDING struct pending_layer live = { 0 };
    AUTO_FD int lock = lock_system(&layer->system, error);
    if (lock < 0)
        return lock;
    find_live_layer(lock, layer->run, &live);
    fd_close(&lock);
    if (live.run) {
        AUTO_STRINGS struct string_list beneath = { 0 };
        AUTO_FREE char *upper = layer_tree_path(system->folder, &live.id);
        system_pending_add_lowers(&live, system->folder, &beneath);
        layer_changes_find(upper, &beneath, system->base_tree, NULL, &layer->changes);
        layer->is_described = true;
        layer->only_caches = !layer_changes_matter(&layer->changes);
        return !layer->only_caches || layer->changes.caches;
    }
    int result = layer_changes_load(AT_FDCWD, path, &layer->changes);
    if (result < 0)
        layer_changes_release(&layer->changes);
    layer->is_described = result == 0;
    layer->only_caches = result == 0 && !layer_changes_matter(&layer->changes);
    find_place(layer);
    return result == 0 ? !layer->only_caches || layer->changes.caches : result != -ENOENT;
}

int run_layer_find(int64_t run, int64_t started_ms, const char *project, struct run_layer *layer,
                   struct error *error)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    system_list_folders(NULL, &folders);
    layer->run = run;
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *path = system_changes_path(folders.items[i], run, started_ms);
        if (access(path, F_OK) == 0)
            return system_open_folder(folders.items[i], project, &layer->system, error)
                       ?: read_layer(layer, path, error);
    }
    return 0;
}

static int check_later_layers(const struct run_layer *layer, size_t index, struct error *error)
{
    const struct system *system = &layer->system;
    const struct layer_stack *stack = &system->state.stack;
    AUTO_FREE char *tree = layer_tree_path(system->folder, &stack->layers[index].id);
    for (size_t i = stack->count; --i > index;) {
        AUTO_FREE char *later = layer_tree_path(system->folder, &stack->layers[i].id);
        AUTO_FREE char *path = NULL;
        int result = stack->layers[i].only_caches ? 0 : layer_find_overlap(tree, later, &path);
        if (path)
            return error_message(error, EBUSY,
                                 "run %" PRId64 " builds on these changes, and has changed %.200s "
                                 "again; undo that run first, or restore a snapshot",
                                 stack->layers[i].run, path);
        if (result < 0)
            return error_errno(error, result, "cannot read the layers of system %s",
                               system->reference);
    }
    return 0;
}

static int save_and_tidy(struct system *system, int *lock, struct error *error)
{
    int result = system_state_write(*lock, &system->state, error);
    fd_close(lock);
    if (result == 0) {
        system_flatten(system);
        system_collect(system);
    }
    return result;
}

/* Later layers of caches are removed too, because they may hold compiled copies of what is
 * undone. */
int run_layer_undo(struct run_layer *layer, bool dry_run, struct error *error)
{
    struct system_state *state = &layer->system.state;
    AUTO_FD int lock = lock_system(&layer->system, error);
    ssize_t found = lock < 0 ? -1 : find_in_stack(layer, &state->stack);
    if (found < 0)
        return lock < 0 ? lock : 0;
    size_t index = (size_t)found;
    bool only_caches = state->stack.layers[index].only_caches;
    int result = only_caches ? 0 : check_later_layers(layer, index, error);
    if (result < 0 || dry_run)
        return result;
    AUTO_FREE char *label = system_undo_label(layer->run);
    struct system_snapshot *earlier = system_state_find_snapshot(state, label);
    if (earlier)
        system_state_remove_snapshot(state, earlier);
    if (!only_caches)
        system_state_add_snapshot(state, label, &state->stack);
    for (size_t i = state->stack.count; i-- > index;)
        if (i == index || state->stack.layers[i].only_caches)
            layer_stack_remove(&state->stack, i);
    return save_and_tidy(&layer->system, &lock, error);
}

bool run_layer_is_undone(const struct run_layer *layer)
{
    const struct system_state *state = &layer->system.state;
    AUTO_FREE char *label = system_undo_label(layer->run);
    const struct system_snapshot *snapshot = system_state_find_snapshot(state, label);
    return snapshot && find_in_stack(layer, &snapshot->stack) >= 0 &&
           find_in_stack(layer, &state->stack) < 0;
}

int run_layer_redo(struct run_layer *layer, bool dry_run, struct error *error)
{
    struct system_state *state = &layer->system.state;
    AUTO_FD int lock = lock_system(&layer->system, error);
    if (lock < 0 || !run_layer_is_undone(layer))
        return lock < 0 ? lock : 0;
    AUTO_FREE char *label = system_undo_label(layer->run);
    struct system_snapshot *snapshot = system_state_find_snapshot(state, label);
    struct layer_stack beneath = { snapshot->stack.layers,
                                   .count = (size_t)find_in_stack(layer, &snapshot->stack) };
    struct system_layer undone = snapshot->stack.layers[beneath.count];
    AUTO_FREE char *clash = system_find_clash(&layer->system, &undone.id, &beneath);
    if (clash)
        return error_message(error, EBUSY,
                             "since the undo, %.300s; `gatehouse system restore %s %s` returns to "
                             "the whole system as it was",
                             clash, layer->system.reference, label);
    if (dry_run)
        return 0;
    undone.squashed = (struct layer_id){ "" };
    layer_stack_add(&state->stack, undone);
    system_state_remove_snapshot(state, snapshot);
    return save_and_tidy(&layer->system, &lock, error);
}

void run_layer_release(struct run_layer *layer)
{
    system_release(&layer->system);
    layer_changes_release(&layer->changes);
    free(TAKE(layer->snapshot));
}
