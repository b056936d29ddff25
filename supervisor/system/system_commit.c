#include "supervisor/system/system_commit.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/system/layer_merge.h"

#include <fcntl.h>
#include <inttypes.h>

enum { MAX_NAMED_PACKAGES = 5 };

char *system_changes_path(const char *folder, int64_t run, int64_t started_ms)
{
    return string_format("%s/changes/%" PRId64 "-%" PRId64, folder, run, started_ms);
}

char *system_free_label(const struct system_state *state, const char *label)
{
    char *free_label = string_copy(label);
    for (int number = 2; system_state_find_snapshot(state, free_label); number++) {
        free(free_label);
        free_label = string_format("%s-%d", label, number);
    }
    return free_label;
}

static void index_layers(const struct layer_stack *stack, struct hash_table *index)
{
    for (struct system_layer *layer = stack->layers; layer < stack->layers + stack->count; layer++)
        hash_table_put(index, &layer->id, sizeof layer->id, layer);
}

/* Adds to `rest` the layers that only the first stack has, except for layers of caches. */
static void subtract(const struct layer_stack *stack, const struct layer_stack *other,
                     struct layer_stack *rest)
{
    struct hash_table index = { 0 };
    index_layers(other, &index);
    for (struct system_layer *layer = stack->layers; layer < stack->layers + stack->count; layer++)
        if (!layer->only_caches && !hash_table_get(&index, &layer->id, sizeof layer->id))
            layer_stack_add(rest, *layer);
    hash_table_release(&index, NULL);
}

char *system_find_clash(const struct system *system, const struct layer_id *layer,
                        const struct layer_stack *beneath)
{
    AUTO_STACK struct layer_stack gone = { 0 }, added = { 0 };
    subtract(beneath, &system->state.stack, &gone);
    if (gone.count)
        return string_format("the changes of run %" PRId64 ", which it built on, were taken back",
                             gone.layers[gone.count - 1].run);
    subtract(&system->state.stack, beneath, &added);
    AUTO_FREE char *tree = layer_tree_path(system->folder, layer);
    for (size_t i = 0; i < added.count; i++) {
        AUTO_FREE char *other = layer_tree_path(system->folder, &added.layers[i].id);
        AUTO_FREE char *path = NULL;
        int result = layer_find_overlap(tree, other, &path);
        if (path)
            return string_format("run %" PRId64 " has also changed %s", added.layers[i].run, path);
        if (result < 0)
            return string_format("they cannot be compared with those of run %" PRId64 " (%s)",
                                 added.layers[i].run, strerror(-result));
    }
    return NULL;
}

enum layer_worth { WORTH_NOTHING, WORTH_CACHES, WORTH_ALL };

struct commit {
    struct system *system;
    const struct pending_layer *pending;
    bool abandoned;
    struct layer_changes changes;
    enum layer_worth worth;
    struct buffer *notes;
};

static void commit_release(struct commit *commit)
{
    layer_changes_release(&commit->changes);
}

static char *changes_path(const struct commit *commit)
{
    return system_changes_path(commit->system->folder, commit->pending->run,
                               commit->pending->started_ms);
}

/* Needs no lock, because the layers beneath a pending layer are never deleted. */
static int examine(struct commit *commit, struct launcher *launcher, struct error *error)
{
    const struct pending_layer *pending = commit->pending;
    const struct system *system = commit->system;
    if (!pending->keep || !pending->run)
        return 0;
    AUTO_STRINGS struct string_list beneath = { 0 };
    AUTO_FREE char *tree = layer_tree_path(system->folder, &pending->id);
    struct layer_changes *changes = &commit->changes;
    system_pending_add_lowers(pending, system->folder, &beneath);
    int result = layer_make_readable(tree)
                     ?: layer_changes_find(tree, &beneath, system->base_tree, launcher, changes);
    /* A power cut can leave the pending file without its tree. */
    if (result == -ENOENT && access(tree, F_OK) < 0)
        return 0;
    changes->layer = pending->id;
    /* A layer that cannot be read in full is kept. */
    commit->worth = result < 0 || layer_changes_matter(changes) ? WORTH_ALL
                    : changes->caches || changes->rewritten     ? WORTH_CACHES
                                                                : WORTH_NOTHING;
    if (commit->worth == WORTH_NOTHING)
        return 0;
    /* On a full disk the description cannot be saved, but the layer is still kept. */
    AUTO_FREE char *path = changes_path(commit);
    layer_changes_save(AT_FDCWD, path, changes);
    return syncfs(pending->fd) < 0 ? error_errno(error, errno, "cannot write the layer") : 0;
}

static bool is_listed(const struct system_state *state, const struct layer_id *id)
{
    for (size_t i = 0; i < state->snapshot_count; i++)
        if (layer_stack_find(&state->snapshots[i].stack, id) >= 0)
            return true;
    return layer_stack_find(&state->stack, id) >= 0;
}

static void add_note(struct buffer *notes, const char *line)
{
    AUTO_FREE char *safe = text_safe(line);
    buffer_add_format(notes, "%s%s", notes->length ? "\n" : "", safe);
}

/* label and clash are NULL if the layer is on top of the system. */
static void tell(const struct commit *commit, const char *label, const char *clash)
{
    const char *name = commit->system->reference;
    AUTO_FREE char *what = layer_changes_describe(&commit->changes, MAX_NAMED_PACKAGES);
    AUTO_FREE char *whose = commit->abandoned
                                ? string_format("the changes of run %" PRId64 ", which was cut off",
                                                commit->pending->run)
                                : string_copy("this run's changes");
    AUTO_FREE char *line =
        string_format("system %s %s %s: %s", name, label ? "does not have" : "keeps", whose, what);
    add_note(commit->notes, line);
    if (!label)
        return;
    AUTO_FREE char *why = string_format("  While it ran, %s.", clash);
    AUTO_FREE char *how = string_format(
        "  Its result is saved; to switch to it: gatehouse system restore %s %s", name, label);
    add_note(commit->notes, why);
    add_note(commit->notes, how);
}

static int add_layer(struct commit *commit, int lock, struct error *error)
{
    struct system_state *state = &commit->system->state;
    const struct pending_layer *pending = commit->pending;
    const struct layer_changes *changes = &commit->changes;
    struct system_layer layer = {
        .id = pending->id,
        .run = pending->run,
        .paths = changes->added + changes->modified + changes->caches + changes->rewritten,
        .only_caches = commit->worth == WORTH_CACHES,
    };
    /* A run's writes are not synced until it ends, so a power cut can leave any file half written.
     */
    AUTO_FREE char *clash =
        pending->rebooted ? string_copy("the machine went down, so its files may be incomplete")
                          : system_find_clash(commit->system, &pending->id, &pending->beneath);
    AUTO_FREE char *label = NULL;
    if (clash && layer.only_caches) {
        commit->worth = WORTH_NOTHING;
        return 0;
    }
    if (clash) {
        AUTO_FREE char *wanted = string_format("run-%" PRId64, pending->run);
        AUTO_STACK struct layer_stack result = layer_stack_copy(&pending->beneath);
        layer_stack_add(&result, layer);
        label = system_free_label(state, wanted);
        system_state_add_snapshot(state, label, &result);
    } else {
        layer_stack_add(&state->stack, layer);
    }
    int result = system_state_write(lock, state, error);
    if (result == 0 && !layer.only_caches)
        tell(commit, label, clash);
    return result;
}

/* The state may list the layer already, if the last attempt was killed just before its end. */
static int finish(struct commit *commit, int lock, struct error *error)
{
    const struct pending_layer *pending = commit->pending;
    bool adds = commit->worth != WORTH_NOTHING && !is_listed(&commit->system->state, &pending->id);
    int result = adds ? add_layer(commit, lock, error) : 0;
    if (result < 0)
        return result;
    AUTO_FREE char *path = changes_path(commit);
    AUTO_FREE char *work = string_format("layers/%s/work", pending->id.text);
    if (commit->worth == WORTH_NOTHING)
        unlink(path);
    if ((result = system_pending_remove(lock, pending)) < 0)
        return error_errno(error, result, "cannot finish the layer");
    if (commit->worth != WORTH_NOTHING)
        io_remove_tree(lock, work);
    return 0;
}

static int commit_abandoned(struct system *system, int lock, const char *id,
                            struct launcher *launcher, struct buffer *notes, struct error *error)
{
    AUTO_PENDING struct pending_layer pending;
    int result = system_pending_open(lock, id, &pending);
    if (pending.is_live)
        return 0;
    /* Its run never started. */
    if (result == -EBADMSG)
        pending.keep = false;
    else if (result < 0)
        return error_errno(error, result, "cannot read %s/pending/%s", system->folder, id);
    AUTO(commit_release) struct commit commit = { system, &pending, true, .notes = notes };
    result = examine(&commit, launcher, error) ?: finish(&commit, lock, error);
    return result < 0
               ? error_prefix(error, result, "run %" PRId64 " has left changes to add", pending.run)
               : 0;
}

int system_lock(struct system *system, struct launcher *launcher, struct buffer *notes,
                struct error *error)
{
    AUTO_STRINGS struct string_list ids = { 0 };
    AUTO_FD int lock = system_state_lock(system->folder, error);
    int result = lock < 0 ? lock
                          : system_state_read(lock, &system->state, error)
                                ?: system_pending_list(lock, &ids, error);
    for (size_t i = 0; i < ids.count && result == 0; i++)
        result = commit_abandoned(system, lock, ids.items[i], launcher, notes, error);
    return result < 0 ? result : fd_take(&lock);
}

int system_commit(struct system *system, const struct pending_layer *pending,
                  struct launcher *launcher, struct buffer *notes, struct error *error)
{
    AUTO(commit_release) struct commit commit = { system, pending, .notes = notes };
    int result = examine(&commit, launcher, error);
    if (result < 0)
        return result;
    AUTO_FD int lock = system_lock(system, launcher, notes, error);
    return lock < 0 ? lock : finish(&commit, lock, error);
}
