/* Planning gives each difference an outcome, in three passes. The last two only drop paths:
 *
 * 1. Choose the selected paths, except those changed by somebody else or not saved.
 * 2. Children first: keep a folder that would be removed if anything in it stays.
 * 3. Parents first: keep a path whose parent cannot become a folder again.
 *
 * Applying has four phases, each over all the paths:
 *
 * 1. fix_in_place rewrites the files that stay. It goes first because a file that cannot be
 *    written (ETXTBSY) is then replaced by the next phases.
 * 2. make_way, children first so that folders are empty, frees every name that has the wrong
 *    file. A file that is wanted under another name is moved to a staging name; the rest are
 *    removed. All names are free before any is filled, so swaps and cycles of renames need no
 *    ordering.
 * 3. bring_back, parents first, creates the folders, and moves, links or recreates the files.
 * 4. restore_folder_attributes, children first, comes last because a restored mode may make a
 *    folder read-only.
 *
 * Every step is recorded in the journal, and what it destroys is saved first, like any change by
 * a run. So stopping at any step loses nothing: another undo finds the staged files through
 * their rename records and finishes the work. */
#include "audit/undo/restore.h"

#include "audit/undo/restore_steps.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <inttypes.h>

struct step *restore_step_of(const struct restore *restore, const struct difference *difference)
{
    return difference ? &restore->steps[difference - restore->comparison->items] : NULL;
}

void restore_set_outcome(struct step *step, enum undo_outcome outcome, const char *reason)
{
    free(step->reason);
    *step = (struct step){ outcome, string_copy(reason) };
}

/* Whether something on the disk must be removed or moved away from this path. */
static bool makes_way(const struct difference *difference)
{
    return difference->disk.mode && !difference->in_place;
}

/* A path cannot come back without the folders above it. */
static bool is_needed_folder(const struct difference *difference, const struct string_list *paths)
{
    if (!S_ISDIR(difference->wanted.facts.mode) || difference->in_place)
        return false;
    for (size_t i = 0; paths && i < paths->count; i++)
        if (path_within(paths->items[i], difference->path))
            return true;
    return false;
}

/* A database server, say, would go on with a file that had changed under it. A live run's own
 * descriptors cannot be told from another program's. */
static bool is_in_use(const struct restore *restore, const struct difference *difference)
{
    if (restore->comparison->ends.live || !S_ISREG(difference->disk.mode) ||
        (difference->in_place && difference->same_content))
        return false;
    AUTO_FD int pinned = nofollow_pin(difference->path, NULL);
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    return nofollow_writers(fd) == WRITERS_SOME;
}

/* The run wrote the same bytes again, as `git branch -d` does with .git/config and a formatter with
 * tidy code. Somebody else's later edit then leaves nothing to take back. */
static bool was_only_rewritten(const struct restore *restore, const struct difference *difference)
{
    const struct timeline_node *left = difference->now;
    const struct file_stat *wanted = &difference->wanted.facts;
    if (!left || difference->as_left || difference->wanted.source != SOURCE_SAVED ||
        left->info.mode != wanted->mode || left->info.size != wanted->size)
        return false;
    AUTO_FD int fd =
        version_open(&difference->wanted, difference->then, restore->comparison->journal);
    return end_state_has_content(left, fd);
}

static void choose(const struct restore *restore, const struct difference *difference)
{
    struct step *step = restore_step_of(restore, difference);
    uint32_t mode = difference->wanted.facts.mode;
    bool force = restore->options.force, conflicts = difference->changed_outside && !force;
    bool goes_part_way =
        restore->comparison->timeline.keep_edits && difference->as_left && !difference->unchanged;
    if (difference->unchanged && force)
        return;
    if (compare_leaves_out(restore->comparison->run, restore->options.paths, difference->path,
                           difference->by))
        restore_set_outcome(step, OUTCOME_HELD, "it is the agent's own state");
    else if (difference->stays)
        restore_set_outcome(step, OUTCOME_HELD, "it has nothing of the step's to take back");
    else if (conflicts && difference->conflict)
        restore_set_outcome(step, OUTCOME_KEPT, difference->conflict);
    else if (was_only_rewritten(restore, difference))
        restore_set_outcome(step, OUTCOME_HELD, "only somebody else has changed it");
    else if (conflicts && !goes_part_way)
        restore_set_outcome(step, OUTCOME_KEPT,
                            difference->as_left &&
                                    (difference->overwritten || !difference->disk.mode)
                                ? RESTORE_EDITED_MEANWHILE
                                : RESTORE_EDITED_SINCE);
    else if (difference->wanted.source == SOURCE_LOST)
        restore_set_outcome(step, OUTCOME_LOST, RESTORE_NOT_SAVED);
    else if ((S_ISCHR(mode) || S_ISBLK(mode)) && !difference->then->path)
        restore_set_outcome(step, OUTCOME_LOST, "it was a device");
    else if (!force && is_in_use(restore, difference))
        restore_set_outcome(step, OUTCOME_KEPT, "another program has it open for writing");
    else
        restore_set_outcome(step, OUTCOME_RESTORED, conflicts ? RESTORE_AS_EDITED : NULL);
}

void restore_choose(struct restore *restore, struct comparison *comparison,
                    struct restore_options options)
{
    *restore = (struct restore){ comparison, options,
                                 memory_new((comparison->count + 1) * sizeof(struct step)) };
    for (const struct difference *difference = comparison->items;
         difference < comparison->items + comparison->count; difference++)
        if (compare_selects(options.paths, difference->path) ||
            is_needed_folder(difference, options.paths))
            choose(restore, difference);
}

/* The outcomes of its children must be final. */
static void keep_if_occupied(struct restore *restore, const struct difference *folder)
{
    const struct comparison *comparison = restore->comparison;
    AUTO_STRINGS struct string_list paths = { 0 };
    bool held = false, kept = false;
    nofollow_children(folder->path, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const struct step *child =
            restore_step_of(restore, compare_find(comparison, paths.items[i]));
        held |= child && child->outcome == OUTCOME_HELD;
        kept |= !child || (child->outcome != OUTCOME_RESTORED && child->outcome != OUTCOME_HELD);
    }
    /* Somebody else's version of a file can come back into a folder that the run made. */
    size_t end = 0,
           i = comparison->timeline.keep_edits ? compare_range(comparison, folder->path, &end) : 0;
    for (; i < end && !kept; i++)
        kept = comparison->items[i].then && restore->steps[i].outcome == OUTCOME_RESTORED;
    /* Later work may well lie in a folder that a step made. */
    bool conflicts = folder->then || (kept && !comparison->span.step);
    if (kept || held)
        restore_set_outcome(restore_step_of(restore, folder),
                            conflicts ? OUTCOME_KEPT : OUTCOME_HELD, "it holds files that stay");
}

/* Nothing is put below a name that stays something other than a folder. */
static void keep_if_blocked(struct restore *restore, const struct difference *difference)
{
    AUTO_FREE char *folder = path_parent(difference->path);
    const struct difference *parent;
    uint32_t mode = 0;
    while (!(parent = compare_find(restore->comparison, folder)) &&
           !(mode = nofollow_stat_path(folder).mode) && folder[1]) {
        AUTO_FREE char *missing = folder;
        folder = path_parent(missing);
    }
    bool comes_back = parent && restore_step_of(restore, parent)->outcome == OUTCOME_RESTORED &&
                      (!parent->then || S_ISDIR(parent->wanted.facts.mode));
    if (!comes_back && !S_ISDIR(parent ? parent->disk.mode : mode))
        restore_set_outcome(restore_step_of(restore, difference), OUTCOME_KEPT,
                            "its folder cannot come back");
}

void restore_conclude(struct restore *restore)
{
    const struct comparison *comparison = restore->comparison;
    const struct step *steps = restore->steps;
    const struct difference *items = comparison->items;
    for (size_t i = comparison->count; i-- > 0;)
        if (steps[i].outcome == OUTCOME_RESTORED && S_ISDIR(items[i].disk.mode) &&
            makes_way(&items[i]))
            keep_if_occupied(restore, &items[i]);
    for (size_t i = 0; i < comparison->count; i++) {
        if (steps[i].outcome == OUTCOME_RESTORED && items[i].then && !items[i].in_place)
            keep_if_blocked(restore, &items[i]);
        if (steps[i].outcome == OUTCOME_RESTORED && items[i].then && !items[i].in_place)
            items[i].then->wanted = true;
    }
}

struct restore_work {
    struct restore *restore;
    struct step_context context;
};

static bool has_content(const struct restore_work *work, const struct difference *difference,
                        const char *path)
{
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    return pinned >= 0 && !((info.mode ^ difference->wanted.facts.mode) & S_IFMT) &&
           version_has_content(&difference->wanted, difference->then,
                               work->restore->comparison->journal, pinned, &info);
}

/* Restores the content and attributes of the file at the path, which has the right type. */
static int fill(const struct restore_work *work, const struct difference *difference)
{
    const struct file_version *wanted = &difference->wanted;
    if (S_ISREG(wanted->facts.mode) && !has_content(work, difference, difference->path)) {
        AUTO_FD int from =
            version_open(wanted, difference->then, work->restore->comparison->journal);
        int result = from < 0 ? error_errno(work->context.error, from, "cannot read what was saved")
                              : restore_step_content(&work->context, difference->path, from);
        if (result < 0)
            return result;
    }
    return restore_step_attributes(&work->context, difference->path, wanted);
}

static int fix_in_place(const struct restore_work *work, struct difference *difference)
{
    if (!difference->in_place || S_ISDIR(difference->disk.mode))
        return 0;
    int result = fill(work, difference);
    if (result != -ETXTBSY)
        return result;
    /* A program that is running cannot be written, but it can be replaced. */
    difference->in_place = false;
    difference->then->placed_at = NULL;
    return 0;
}

/* An unused name in the nearest folder above path that this undo does not remove. */
static char *staging_path(const struct restore_work *work, const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    for (const struct difference *above;
         (above = compare_find(work->restore->comparison, folder)) && makes_way(above);) {
        free(folder);
        folder = path_parent(above->path);
    }
    AUTO_FREE char *name = string_format(".gatehouse-undo-%" PRIx64,
                                         content_store_next_number(&work->context.recorder->store));
    return path_join(folder, name);
}

/* Frees the path, by removing its file or by moving it to a staging name. */
static int make_way(const struct restore_work *work, struct difference *difference)
{
    struct timeline_node *now = difference->now;
    if (!makes_way(difference))
        return 0;
    bool wanted_elsewhere = now && now->wanted && !now->staged && !S_ISDIR(difference->disk.mode) &&
                            !S_ISDIR(now->info.mode);
    /* If its content was saved, a file can be rebuilt instead. That is done if the node has another
     * file already, or if somebody else has changed this one. */
    bool rebuild =
        wanted_elsewhere && now->content && (now->placed_at || difference->changed_outside);
    if (!wanted_elsewhere || rebuild)
        return restore_step_remove(&work->context, difference->path);
    AUTO_FREE char *staged = staging_path(work, difference->path);
    int result = restore_step_rename(&work->context, difference->path, staged);
    if (result == 0)
        now->staged = TAKE(staged);
    return result;
}

/* A folder is always created anew. A file is moved back from staging if it is there, else linked
 * to a name of it that is already restored, else created. */
static int bring_back(const struct restore_work *work, struct difference *difference)
{
    struct timeline_node *then = difference->then;
    const char *path = difference->path;
    if (!then || difference->in_place)
        return 0;
    if (S_ISDIR(difference->wanted.facts.mode))
        return restore_step_create(&work->context, path, &difference->wanted);
    int result;
    if (then->staged && then->wanted) {
        result = restore_step_rename(&work->context, then->staged, path);
        if (result < 0)
            return result;
        then->wanted = false;
        /* version_open reads live content from here. */
        free(then->staged);
        then->staged = string_copy(path);
    } else if (then->placed_at && has_content(work, difference, then->placed_at) &&
               restore_step_link(&work->context, then->placed_at, path) == 0) {
        return restore_step_attributes(&work->context, path, &difference->wanted);
    } else if ((result = restore_step_create(&work->context, path, &difference->wanted)) < 0) {
        return result;
    }
    then->placed_at = path;
    return fill(work, difference);
}

static int restore_folder_attributes(const struct restore_work *work, struct difference *difference)
{
    const struct file_version *wanted = &difference->wanted;
    return S_ISDIR(wanted->facts.mode)
               ? restore_step_attributes(&work->context, difference->path, wanted)
               : 0;
}

void restore_apply(struct restore *restore, struct recorder *recorder)
{
    static const struct {
        int (*take)(const struct restore_work *work, struct difference *difference);
        bool children_first;
    } phases[] = {
        { fix_in_place, false },
        { make_way, true },
        { bring_back, false },
        { restore_folder_attributes, true },
    };
    struct error error;
    struct restore_work work = { restore, { recorder, &error } };
    size_t count = restore->comparison->count;
    for (size_t phase = 0; phase < COUNT_OF(phases); phase++)
        for (size_t done = 0; done < count; done++) {
            size_t i = phases[phase].children_first ? count - 1 - done : done;
            if (restore->steps[i].outcome == OUTCOME_RESTORED &&
                phases[phase].take(&work, &restore->comparison->items[i]) < 0)
                restore_set_outcome(&restore->steps[i], OUTCOME_FAILED, error.message);
        }
}

void restore_release(struct restore *restore)
{
    for (size_t i = 0; restore->steps && i < restore->comparison->count; i++)
        free(restore->steps[i].reason);
    free(restore->steps);
    *restore = (struct restore){ 0 };
}
