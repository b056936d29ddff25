#include "supervisor/system/system_upkeep.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/system/layer_merge.h"
#include "supervisor/system/system_pending.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Each tree that is being merged needs a descriptor, hence the first limit. A layer with no more
 * than FEW_PATHS paths is so quick to squash that it is always included. */
enum { MAX_MERGED_AT_ONCE = 64, FEW_PATHS = 1000 };

char *system_undo_label(int64_t run)
{
    return string_format(UNDO_LABEL_PREFIX "%" PRId64, run);
}

enum merge_purpose { MERGE_CACHES, MERGE_SQUASH, MERGE_PRUNED };

/* Some adjacent layers of the system's stack. */
struct merge {
    enum merge_purpose purpose;
    size_t first;
    size_t count;
};

/* Stops using the squashed trees that reach beyond the merged layers. */
static void unsquash_edges(struct layer_stack *stack, struct merge merge)
{
    const size_t edges[] = { merge.first, merge.first + merge.count };
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        if (edges[i] && layer_stack_tree_end(stack, edges[i] - 1) > edges[i])
            layer_stack_unsquash(stack, edges[i]);
}

static void list_trees(const char *folder, const struct layer_stack *stack, struct merge merge,
                       struct string_list *trees)
{
    AUTO_STACK struct layer_stack copy = layer_stack_copy(stack);
    unsquash_edges(&copy, merge);
    layer_stack_add_trees(&(struct layer_stack){ copy.layers + merge.first, merge.count }, folder,
                          trees);
}

/* Many trees are merged from the bottom up, by way of trees in the work folder. */
static int fill_layer(const char *folder, const struct pending_layer *into, struct merge merge)
{
    AUTO_STRINGS struct string_list trees = { 0 };
    AUTO_FREE char *work = string_format("%s/layers/%s/work", folder, into->id.text);
    AUTO_FREE char *below = NULL;
    int result = 0;
    list_trees(folder, &into->beneath, merge, &trees);
    for (size_t end = trees.count; end && result == 0;) {
        size_t start = end - MIN(end, MAX_MERGED_AT_ONCE);
        AUTO_STRINGS struct string_list batch = { 0 };
        for (size_t i = start; i < end; i++)
            string_list_add(&batch, trees.items[i]);
        if (below)
            string_list_give(&batch, TAKE(below));
        below = start ? string_format("%s/%zu", work, start) : layer_tree_path(folder, &into->id);
        result = start && mkdir(below, 0700) < 0 ? -errno : layer_merge(&batch, below);
        end = start;
    }
    io_remove_tree(AT_FDCWD, work);
    return result == 0 && syncfs(into->fd) < 0 ? -errno : result;
}

static bool still_has(const struct layer_stack *now, const struct layer_stack *then,
                      struct merge merge)
{
    for (size_t i = merge.first; i < merge.first + merge.count; i++)
        if (i >= now->count || !text_equal(now->layers[i].id.text, then->layers[i].id.text))
            return false;
    return true;
}

static void install(struct layer_stack *stack, struct merge merge, struct layer_id id)
{
    struct system_layer merged = { id, .only_caches = true };
    size_t end = merge.first + merge.count;
    unsquash_edges(stack, merge);
    for (size_t i = merge.first; i < end; i++) {
        merged.run = MAX(merged.run, stack->layers[i].run);
        merged.paths = MAX(merged.paths, stack->layers[i].paths);
        merged.only_caches &= stack->layers[i].only_caches;
        stack->layers[i].squashed = id;
    }
    if (merge.purpose == MERGE_SQUASH)
        return;
    memmove(stack->layers + merge.first + 1, stack->layers + end,
            (stack->count - end) * sizeof merged);
    stack->layers[merge.first] = merged;
    stack->count -= merge.count - 1;
}

/* A run that ends checks that the layers which it started on are still there, so those must not be
 * replaced while any run is pending. That check leaves out layers of caches. */
static bool may_install(int lock, struct merge merge)
{
    struct error ignored;
    AUTO_STRINGS struct string_list ids = { 0 };
    return merge.purpose != MERGE_PRUNED ||
           (system_pending_list(lock, &ids, &ignored) == 0 && ids.count == 1);
}

/* Gives up the lock while it makes the new layer. */
static void merge_layers(struct system *system, int *lock, struct merge merge)
{
    struct error ignored;
    struct layer_stack *stack = &system->state.stack;
    AUTO_PENDING struct pending_layer pending;
    int result = system_pending_create(*lock, stack, false, &pending, &ignored);
    fd_close(lock);
    if (result == 0)
        result = fill_layer(system->folder, &pending, merge);
    *lock = system_state_lock(system->folder, &ignored);
    if (*lock < 0 || system_state_read(*lock, &system->state, &ignored) < 0)
        return;
    if (result == 0 && still_has(stack, &pending.beneath, merge) && may_install(*lock, merge)) {
        install(stack, merge, pending.id);
        system_state_write(*lock, &system->state, &ignored);
    }
    system_pending_remove(*lock, &pending);
}

static int lock_and_read(struct system *system)
{
    struct error ignored;
    AUTO_FD int lock = system_state_lock(system->folder, &ignored);
    return lock < 0 ? lock : system_state_read(lock, &system->state, &ignored) ?: fd_take(&lock);
}

static size_t count_caches_on_top(const struct layer_stack *stack)
{
    size_t count = 0;
    while (count < stack->count && stack->layers[stack->count - 1 - count].only_caches)
        count++;
    return count;
}

/* Chooses the two adjacent trees with the fewest paths, and then each neighbour that is small or no
 * larger than the chosen trees together. A large layer is therefore seldom squashed, and never just
 * to absorb small ones. */
static struct merge choose_squash(const struct layer_stack *stack)
{
    size_t depth = layer_stack_depth(stack), low = 0;
    AUTO_FREE size_t *starts = memory_new((depth + 1) * sizeof *starts);
    AUTO_FREE int64_t *paths = memory_new(depth * sizeof *paths);
    for (size_t tree = 0; tree < depth; tree++) {
        starts[tree + 1] = layer_stack_tree_end(stack, starts[tree]);
        for (size_t i = starts[tree]; i < starts[tree + 1]; i++)
            paths[tree] += stack->layers[i].paths;
        if (tree && paths[tree - 1] + paths[tree] < paths[low] + paths[low + 1])
            low = tree - 1;
    }
    size_t high = low + 2;
    for (int64_t sum = paths[low] + paths[low + 1];;) {
        if (low && paths[low - 1] <= MAX(sum, FEW_PATHS))
            sum += paths[--low];
        else if (high < depth && paths[high] <= MAX(sum, FEW_PATHS))
            sum += paths[high++];
        else
            return (struct merge){ MERGE_SQUASH, starts[low], starts[high] - starts[low] };
    }
}

void system_flatten(struct system *system)
{
    const struct layer_stack *stack = &system->state.stack;
    if (count_caches_on_top(stack) > 1) {
        AUTO_FD int lock = lock_and_read(system);
        size_t count = count_caches_on_top(stack);
        if (lock >= 0 && count > 1)
            merge_layers(system, &lock,
                         (struct merge){ MERGE_CACHES, stack->count - count, count });
    }
    for (size_t before = SIZE_MAX, depth;
         (depth = layer_stack_depth(stack)) > MAX_STACK_DEPTH && depth < before; before = depth) {
        AUTO_FD int lock = lock_and_read(system);
        if (lock >= 0 && layer_stack_depth(stack) > MAX_STACK_DEPTH)
            merge_layers(system, &lock, choose_squash(stack));
    }
}

static void mark(struct hash_table *used, const struct layer_id *id)
{
    hash_table_put(used, id, sizeof *id, used);
}

static void mark_stack(struct hash_table *used, const struct layer_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        mark(used, &stack->layers[i].id);
        mark(used, &stack->layers[i].squashed);
    }
}

static int mark_used(int lock, struct hash_table *used)
{
    struct error ignored;
    AUTO_SYSTEM_STATE struct system_state state = { 0 };
    AUTO_STRINGS struct string_list ids = { 0 };
    int result =
        system_state_read(lock, &state, &ignored) ?: system_pending_list(lock, &ids, &ignored);
    mark_stack(used, &state.stack);
    for (size_t i = 0; i < state.snapshot_count; i++)
        mark_stack(used, &state.snapshots[i].stack);
    for (size_t i = 0; i < ids.count && result == 0; i++) {
        AUTO_PENDING struct pending_layer pending;
        result = system_pending_open(lock, ids.items[i], &pending);
        mark(used, &pending.id);
        mark_stack(used, &pending.beneath);
    }
    return result;
}

/* An unused layer can never be listed again, so it is deleted without the lock. */
void system_collect(const struct system *system)
{
    struct error ignored;
    struct hash_table used = { 0 };
    AUTO_STRINGS struct string_list garbage = { 0 };
    AUTO_FREE char *path = path_join(system->folder, "layers");
    AUTO_FD int lock = system_state_lock(system->folder, &ignored);
    AUTO_DIR DIR *layers = lock >= 0 && mark_used(lock, &used) == 0 ? opendir(path) : NULL;
    for (const struct dirent *entry; layers && (entry = readdir(layers));) {
        struct layer_id id;
        if (layer_id_parse(entry->d_name, &id) && !hash_table_get(&used, &id, sizeof id))
            string_list_add(&garbage, id.text);
    }
    hash_table_release(&used, NULL);
    fd_close(&lock);
    for (size_t i = 0; layers && i < garbage.count; i++)
        io_remove_tree(dirfd(layers), garbage.items[i]);
}

struct history {
    bool (*has)(int64_t run, int64_t started_ms, void *data);
    void *data;
};

/* Removes the changes and the undo snapshots of runs that are gone, and adds the others to `known`.
 */
static int forget_runs(struct system *system, int lock, struct history history,
                       struct hash_table *known)
{
    struct error ignored;
    size_t snapshots = system->state.snapshot_count;
    AUTO_FREE char *path = path_join(system->folder, "changes");
    AUTO_DIR DIR *changes = opendir(path);
    if (!changes)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(changes));) {
        char *rest;
        int64_t run = strtoll(entry->d_name, &rest, 10);
        if (*rest != '-')
            continue;
        if (history.has(run, strtoll(rest + 1, NULL, 10), history.data)) {
            hash_table_put(known, &run, sizeof run, known);
            continue;
        }
        AUTO_FREE char *label = system_undo_label(run);
        struct system_snapshot *snapshot = system_state_find_snapshot(&system->state, label);
        if (snapshot)
            system_state_remove_snapshot(&system->state, snapshot);
        unlinkat(dirfd(changes), entry->d_name, 0);
    }
    return snapshots == system->state.snapshot_count
               ? 0
               : system_state_write(lock, &system->state, &ignored);
}

static void prune_system(struct system *system, struct history history)
{
    const struct layer_stack *stack = &system->state.stack;
    struct hash_table known = { 0 };
    size_t count = 0;
    AUTO_FD int lock = lock_and_read(system);
    if (lock >= 0 && forget_runs(system, lock, history, &known) == 0)
        while (count < stack->count &&
               !hash_table_get(&known, &stack->layers[count].run, sizeof stack->layers->run))
            count++;
    hash_table_release(&known, NULL);
    if (count > 1)
        merge_layers(system, &lock, (struct merge){ MERGE_PRUNED, 0, count });
    fd_close(&lock);
    system_flatten(system);
    system_collect(system);
}

void system_prune(bool (*is_in_history)(int64_t run, int64_t started_ms, void *data), void *data)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    system_sweep();
    system_list_folders(NULL, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        struct error ignored;
        AUTO_SYSTEM struct system system = { 0 };
        if (system_open_folder(folders.items[i], NULL, &system, &ignored) == 0)
            prune_system(&system, (struct history){ is_in_history, data });
    }
}
