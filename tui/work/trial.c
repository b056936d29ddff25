#include "tui/work/trial.h"

#include "audit/undo/diff_writer.h"
#include "audit/undo/patch.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/work/runs_later.h"
#include "tui/work/trial_merge.h"
#include "tui/work/trial_start_up.h"

#include <fcntl.h>
#include <inttypes.h>

/* A trial with its run and its changes. */
struct examined_trial {
    struct audit_run *run;
    struct trial_changes changes;
};

#define AUTO_EXAMINED AUTO(examined_release)

static void examined_release(struct examined_trial *examined)
{
    trial_changes_release(&examined->changes);
    audit_run_free(examined->run);
}

static int examine(struct audit *audit, const struct trial *trial, struct examined_trial *examined,
                   struct error *error)
{
    if (!(examined->run = trial_find_run(audit, trial)))
        return error_message(error, ENOENT,
                             "the history no longer has this trial's run; its files are in %s",
                             trial->folder);
    return trial_changes_find(trial, examined->run, &examined->changes, error);
}

/* Whether a folder with no run in its record is what a crash left, and not a trial that is just
 * starting. */
static bool is_abandoned(const char *folder)
{
    enum { DAY_MS = 24 * 3600 * 1000 };
    return clock_wall_ms() - nofollow_stat_path(folder).modified_ns / 1000000 > DAY_MS;
}

static int list_trials(struct audit *audit, struct work_list *list, struct error *error)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    trial_list_folders(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_TRIAL struct trial trial = { 0 };
        struct error unreadable;
        int result = trial_open(folders.items[i], &trial, &unreadable);
        if (result < 0 && result != -ENOENT)
            error_print(&unreadable);
        else if (!trial.run && is_abandoned(folders.items[i]))
            io_remove_tree(AT_FDCWD, folders.items[i]);
        if (!trial.run)
            continue;
        struct audit_run *run = trial_find_run(audit, &trial);
        work_list_add(list, (struct work){ .kind = &trial_kind,
                                           .run = run ? run->id : 0,
                                           .name = string_copy(path_name(trial.folder)),
                                           .state = trial.state,
                                           .live = run && text_equal(run->state, "running"),
                                           .ended_ms = trial.dropped_ms,
                                           .own = memory_copy(&trial, sizeof trial) });
        trial = (struct trial){ 0 };
        audit_run_free(run);
    }
    return 0;
}

struct file_listing {
    const struct trial_changes *changes;
    const struct work_view *view;
    struct work_changes *listed;
    size_t patch_bytes;
};

static int list_file(struct file_listing *listing, const struct trial_change *change,
                     const char *class, struct error *error)
{
    const struct audit_run *run = listing->changes->run;
    struct work_file *file = work_changes_add(listing->listed);
    file->path = compare_show_path(run, change->path);
    file->change = trial_change_word(change);
    file->runs_later = class
                           ?: path_within(change->path, run->workspace)
                              ? runs_later_class(file->path)
                              : NULL;
    AUTO_FD int old = trial_change_open_old(change);
    AUTO_FD int new = change->mode ? trial_change_open_new(listing->changes, change) : -1;
    AUTO_BUFFER struct buffer before = { 0 }, after = { 0 };
    if ((old < 0 || line_merge_read(old, &before)) && (new < 0 || line_merge_read(new, &after))) {
        struct line_counts lines = line_merge_count(&before, &after);
        file->added = lines.added;
        file->removed = lines.removed;
    }
    if (listing->patch_bytes >= listing->view->patch_bytes)
        return 0;
    struct patch patch = { run->workspace, .shows_credentials = listing->view->credentials };
    int result = patch_add(&patch, &(struct patch_side){ file->path, change->disk.mode, old },
                           &(struct patch_side){ file->path, change->mode, new }, error);
    listing->patch_bytes += patch.text.length;
    file->patch = buffer_take(&patch.text);
    return result;
}

static int list_files(struct file_listing *listing, struct error *error)
{
    const struct trial_changes *changes = listing->changes;
    AUTO_START_UP struct start_up_changes first = { 0 };
    AUTO_FREE bool *done = memory_new(changes->count + 1);
    int result = 0;
    if (!listing->view->totals_only)
        trial_start_up_find(changes, &first);
    for (size_t i = 0; i < first.count && result == 0; i++) {
        done[first.items[i].change - changes->items] = true;
        result = list_file(listing, first.items[i].change, first.items[i].class, error);
    }
    for (size_t i = 0; i < changes->count && result == 0; i++) {
        const struct trial_change *change = &changes->items[i];
        if (!done[i] && (!S_ISDIR(change->mode ?: change->disk.mode) || change->same_content))
            result = list_file(listing, change, NULL, error);
    }
    return result;
}

static int inspect_trial(struct audit *audit, struct work *work, const struct work_view *view,
                         struct work_changes *listed, struct error *error)
{
    const struct trial *trial = work->own;
    AUTO_EXAMINED struct examined_trial examined = { 0 };
    int result = examine(audit, trial, &examined, error);
    if (result < 0)
        return result;
    /* A trial changes only while it is live. */
    listed->id = string_format("%s%s", work->name, work->live ? "-live" : "");
    listed->folder = string_copy(trial->folder);
    listed->into = string_copy("your files");
    for (size_t i = 0; i < examined.changes.count; i++) {
        const struct trial_change *change = &examined.changes.items[i];
        if (!change->conflict)
            continue;
        AUTO_FREE char *path = compare_show_path(examined.run, change->path);
        string_list_give(&listed->conflicts, string_format("%s %s", path, change->conflict));
    }
    return list_files(&(struct file_listing){ &examined.changes, view, listed, 0 }, error);
}

static int merge_trial(struct audit *audit, struct work *work, const struct merge_options *options,
                       struct error *error)
{
    struct trial *trial = work->own;
    if (options->pull_request)
        return error_message(error, ENOTSUP, "a trial has no branch to make a pull request from");
    if (options->id && !text_equal(options->id, work->name))
        return error_message(error, ESTALE, "the trial was still running when you looked at it");
    AUTO_EXAMINED struct examined_trial examined = { 0 };
    AUTO_FD int lock = trial_lock(trial, error);
    int result = lock < 0 ? lock : examine(audit, trial, &examined, error);
    if (result == 0)
        result = trial_merge_check(&examined.changes, error);
    if (result == 0 && !options->dry_run)
        result = trial_merge(trial, &examined.changes, error);
    if (result < 0)
        return result;
    size_t count = examined.changes.count;
    const char *paths = count == 1 ? "path" : "paths";
    if (options->dry_run)
        work_say("Trial %" PRId64 " can be merged, and would change %zu %s.", work->run, count,
                 paths);
    else
        work_say("Merged trial %" PRId64 ": %zu %s changed. `gatehouse undo %" PRId64
                 "` takes it back.",
                 work->run, count, paths, work->run);
    return 0;
}

static int drop_trial(struct audit *audit, struct work *work, struct error *error)
{
    struct trial *trial = work->own;
    AUTO_FREE char *operand = work_operand(work);
    AUTO_FD int lock = trial_lock(trial, error);
    int result = lock < 0 ? lock : trial_set_state(trial, WORK_DROPPED, error);
    if (result < 0)
        return result;
    trial_trim(trial);
    work_say("Dropped trial %s. `gatehouse drop --undo %s` brings it back.", operand, operand);
    if (work->state == WORK_MERGING)
        work_say("Part of it had been merged; `gatehouse undo %s` takes that back.", operand);
    return 0;
}

static int restore_trial(struct audit *audit, struct work *work, struct error *error)
{
    AUTO_FREE char *operand = work_operand(work);
    int result = trial_set_state(work->own, WORK_WAITING, error);
    if (result == 0)
        work_say("Trial %s waits again.", operand);
    return result;
}

static int forget_trial(struct work *work, struct error *error)
{
    return trial_remove(work->own, error);
}

static void release_trial(void *own)
{
    trial_release(own);
    free(own);
}

const struct work_kind trial_kind = {
    .name = "trial",
    .list = list_trials,
    .inspect = inspect_trial,
    .merge = merge_trial,
    .drop = drop_trial,
    .restore = restore_trial,
    .forget = forget_trial,
    .release = release_trial,
};

static int add_to_diff(struct diff_writer *writer, const struct trial_changes *changes,
                       const struct trial_change *change, bool never_folded, struct error *error)
{
    if (!compare_selects(writer->options->paths, change->path))
        return 0;
    if (!never_folded && !diff_writer_shows(writer, change->path, NULL)) {
        writer->diff->folded[path_class_of_change(&writer->classifier, change->path, NULL)]++;
        return 0;
    }
    bool reads = diff_writer_needs_content(writer);
    AUTO_FD int old = reads ? trial_change_open_old(change) : -1;
    AUTO_FD int new = reads && change->mode ? trial_change_open_new(changes, change) : -1;
    const struct diff_item item = { .old = { change->path, change->disk.mode, old },
                                    .new = { change->path, change->mode, new },
                                    .same_content = change->same_content,
                                    .changed_since = change->conflict != NULL,
                                    .saved = true };
    return diff_writer_add(writer, &item, error);
}

/* Start-up files come first, as in the account. */
static int add_all_to_diff(struct diff_writer *writer, const struct trial_changes *changes,
                           struct error *error)
{
    AUTO_START_UP struct start_up_changes first;
    AUTO_FREE bool *done = memory_new(changes->count + 1);
    int result = 0;
    trial_start_up_find(changes, &first);
    for (size_t i = 0; i < first.count && result == 0; i++) {
        done[first.items[i].change - changes->items] = true;
        result = add_to_diff(writer, changes, first.items[i].change, true, error);
    }
    for (size_t i = 0; i < changes->count && result == 0; i++)
        if (!done[i])
            result = add_to_diff(writer, changes, &changes->items[i], false, error);
    return result;
}

int trial_diff_make(struct audit *audit, const struct audit_run *run,
                    const struct diff_options *options, struct diff *diff, struct error *error)
{
    AUTO_TRIAL struct trial trial = { 0 };
    if (trial_open_for_run(run, &trial, error) < 0)
        return diff_make(audit, run, options, diff, error);
    *diff = (struct diff){ 0 };
    if (options->step || options->since)
        return error_message(error, ENOTSUP,
                             "run %" PRId64 " is a trial, whose changes are known only as a whole",
                             run->id);
    AUTO_TRIAL_CHANGES struct trial_changes changes = { 0 };
    struct diff_writer writer = { audit, run, options, diff,
                                  .classifier = path_classifier_of(run) };
    int result = trial_changes_find(&trial, run, &changes, error)
                     ?: add_all_to_diff(&writer, &changes, error);
    diff_writer_finish(
        &writer, trial.state == WORK_DROPPED ? "in the dropped trial" : "in the trial", 0, false);
    return result;
}
