#include "audit/undo/restore.h"

#include "audit/undo/git_files.h"
#include "audit/undo/restore_steps.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <inttypes.h>

static struct step *step_of(const struct restore *restore, const struct difference *difference)
{
    return difference ? &restore->steps[difference - restore->review->items] : NULL;
}

static void set_fate(struct step *step, enum fate fate, const char *reason)
{
    free(step->reason);
    *step = (struct step){ fate, string_copy(reason) };
}

static bool makes_way(const struct difference *difference)
{
    return difference->disk.mode && !difference->in_place;
}

/* A path cannot come back without the folders above it. */
static bool is_needed_folder(const struct difference *difference, const struct string_list *paths)
{
    if (!S_ISDIR(difference->wanted.facts.mode) || difference->in_place)
        return false;
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(paths->items[i], difference->path))
            return true;
    return false;
}

static void choose(struct step *step, const struct difference *difference, bool force)
{
    uint32_t mode = difference->wanted.facts.mode;
    if (difference->foreign && !force)
        set_fate(step, FATE_KEPT, "somebody else has changed it");
    else if (difference->wanted.source == SOURCE_LOST)
        set_fate(step, FATE_LOST, "its content at that point was not saved");
    else if ((S_ISCHR(mode) || S_ISBLK(mode)) && !difference->then->path)
        set_fate(step, FATE_LOST, "it was a device");
    else
        step->fate = FATE_RESTORED;
}

static void hold_objects(struct restore *restore, bool force)
{
    struct review *review = restore->review;
    AUTO_FREE char *folder = NULL;
    bool used = false;
    for (size_t i = 0; i < review->count; i++) {
        const struct difference *difference = &review->items[i];
        if (restore->steps[i].fate != FATE_RESTORED || difference->then ||
            !git_is_object(difference->path))
            continue;
        if (!folder || !path_within(difference->path, folder)) {
            free(folder);
            folder = memory_copy(difference->path, git_folder_length(difference->path));
            used = foreign_used_git(&review->ends, &review->timeline, folder,
                                    review->records->items[0].time_ns, force);
        }
        if (used)
            set_fate(&restore->steps[i], FATE_HELD, "the repository has been used since");
    }
}

/* Children come later in the list, so their fates are known by now. */
static void keep_if_occupied(struct restore *restore, const struct difference *folder)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    disk_children(folder->path, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        const struct step *child = step_of(restore, review_find(restore->review, path));
        if (!child || child->fate != FATE_RESTORED)
            return set_fate(step_of(restore, folder), FATE_KEPT, "it holds files that stay");
    }
}

/* Nothing is put below a name that stays something other than a folder. */
static void keep_if_blocked(struct restore *restore, const struct difference *difference)
{
    AUTO_FREE char *folder = path_parent(difference->path);
    const struct difference *parent = review_find(restore->review, folder);
    if (parent && !S_ISDIR(parent->disk.mode) && step_of(restore, parent)->fate != FATE_RESTORED)
        set_fate(step_of(restore, difference), FATE_KEPT, "its folder cannot come back");
}

void restore_plan(struct restore *restore, struct review *review, const struct string_list *paths,
                  bool force)
{
    *restore =
        (struct restore){ review, .steps = memory_new((review->count + 1) * sizeof(struct step)) };
    struct step *steps = restore->steps;
    const struct difference *items = review->items;
    for (size_t i = 0; i < review->count; i++)
        if (review_selects(paths, items[i].path) || is_needed_folder(&items[i], paths))
            choose(&steps[i], &items[i], force);
    hold_objects(restore, force);
    for (size_t i = review->count; i-- > 0;)
        if (steps[i].fate == FATE_RESTORED && S_ISDIR(items[i].disk.mode) && makes_way(&items[i]))
            keep_if_occupied(restore, &items[i]);
    for (size_t i = 0; i < review->count; i++) {
        if (steps[i].fate == FATE_RESTORED && items[i].then)
            keep_if_blocked(restore, &items[i]);
        restore->work += steps[i].fate == FATE_RESTORED;
        if (steps[i].fate == FATE_RESTORED && items[i].then && !items[i].in_place)
            items[i].then->wanted = true;
    }
}

struct work {
    struct restore *restore;
    struct mender mender;
};

static bool has_content(const struct work *work, const struct difference *difference,
                        const char *path)
{
    struct file_stat facts;
    AUTO_FD int pinned = disk_pin(path, &facts);
    return pinned >= 0 && !((facts.mode ^ difference->wanted.facts.mode) & S_IFMT) &&
           version_has_content(&difference->wanted, difference->then, work->restore->review->shelf,
                               pinned, &facts);
}

/* The file at the path has the right type. */
static int fill(const struct work *work, const struct difference *difference)
{
    const struct version *wanted = &difference->wanted;
    if (S_ISREG(wanted->facts.mode) && !has_content(work, difference, difference->path)) {
        AUTO_FD int from = version_open(wanted, difference->then, work->restore->review->shelf);
        int result = from < 0 ? error_errno(work->mender.error, from, "cannot read what was saved")
                              : mend_content(&work->mender, difference->path, from);
        if (result < 0)
            return result;
    }
    return mend_attributes(&work->mender, difference->path, wanted);
}

static int fix_in_place(const struct work *work, struct difference *difference)
{
    if (!difference->in_place || S_ISDIR(difference->disk.mode))
        return 0;
    int result = fill(work, difference);
    if (result != -ETXTBSY)
        return result;
    /* A program that is running cannot be written, but it can be replaced. */
    difference->in_place = false;
    difference->then->anchor = NULL;
    return 0;
}

static char *staging_path(const struct work *work, const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    for (const struct difference *above;
         (above = review_find(work->restore->review, folder)) && makes_way(above);) {
        free(folder);
        folder = path_parent(above->path);
    }
    AUTO_FREE char *name =
        string_format(".gatehouse-undo-%" PRIx64, keeper_number(&work->mender.recorder->keeper));
    return path_join(folder, name);
}

/* A file that is wanted under another name waits under a third, since names may have to swap. */
static int make_way(const struct work *work, struct difference *difference)
{
    struct node *now = difference->now;
    if (!makes_way(difference))
        return 0;
    bool moves = now && now->wanted && !now->staged && !S_ISDIR(difference->disk.mode) &&
                 !S_ISDIR(now->facts.mode) && (!now->anchor || !now->content) &&
                 (!difference->foreign || !now->content);
    if (!moves)
        return mend_remove(&work->mender, difference->path);
    AUTO_FREE char *staged = staging_path(work, difference->path);
    int result = mend_rename(&work->mender, difference->path, staged);
    if (result == 0)
        now->staged = TAKE(staged);
    return result;
}

static int bring_back(const struct work *work, struct difference *difference)
{
    struct node *then = difference->then;
    const char *path = difference->path;
    if (!then || difference->in_place)
        return 0;
    if (S_ISDIR(difference->wanted.facts.mode))
        return mend_create(&work->mender, path, &difference->wanted);
    int result;
    if (then->staged && then->wanted) {
        result = mend_rename(&work->mender, then->staged, path);
        if (result < 0)
            return result;
        then->wanted = false;
        free(then->staged);
        then->staged = string_copy(path);
    } else if (then->anchor && has_content(work, difference, then->anchor) &&
               mend_link(&work->mender, then->anchor, path) == 0) {
        return mend_attributes(&work->mender, path, &difference->wanted);
    } else if ((result = mend_create(&work->mender, path, &difference->wanted)) < 0) {
        return result;
    }
    then->anchor = path;
    return fill(work, difference);
}

static int close_folder(const struct work *work, struct difference *difference)
{
    const struct version *wanted = &difference->wanted;
    return S_ISDIR(wanted->facts.mode) ? mend_attributes(&work->mender, difference->path, wanted)
                                       : 0;
}

void restore_apply(struct restore *restore, struct recorder *recorder)
{
    static const struct {
        int (*take)(const struct work *work, struct difference *difference);
        bool children_first;
    } phases[] = {
        { fix_in_place, false },
        { make_way, true },
        { bring_back, false },
        { close_folder, true },
    };
    struct error error;
    struct work work = { restore, { recorder, &error } };
    size_t count = restore->review->count;
    for (size_t phase = 0; phase < COUNT_OF(phases); phase++)
        for (size_t done = 0; done < count; done++) {
            size_t i = phases[phase].children_first ? count - 1 - done : done;
            if (restore->steps[i].fate == FATE_RESTORED &&
                phases[phase].take(&work, &restore->review->items[i]) < 0)
                set_fate(&restore->steps[i], FATE_FAILED, error.message);
        }
}

void restore_release(struct restore *restore)
{
    for (size_t i = 0; restore->steps && i < restore->review->count; i++)
        free(restore->steps[i].reason);
    free(restore->steps);
    *restore = (struct restore){ 0 };
}
