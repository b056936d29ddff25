#include "tui/work/trial_merge.h"

#include "audit/undo/crash_marker.h"
#include "audit/undo/end_state.h"
#include "audit/undo/journal_load.h"
#include "audit/undo/restore_steps.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/known/known_versions.h"
#include "tui/work/trial_content.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>

/* The room that a change takes beside its content: its last block, and its journal records. */
enum { ROOM_FOR_EACH = 8192, MAX_NAMED_CONFLICTS = 10 };

static int check_conflicts(const struct trial_changes *changes, struct error *error)
{
    size_t count = 0;
    for (const struct trial_change *at = changes->items; at < changes->items + changes->count;
         at++) {
        if (!at->conflict || ++count > MAX_NAMED_CONFLICTS)
            continue;
        AUTO_FREE char *path = path_abbreviate(at->path, changes->run->home);
        notice_print("%s %s", path, at->conflict);
    }
    return count ? error_message(error, EBUSY,
                                 "nothing was changed, because of %zu conflict%s; drop this trial "
                                 "and try the command again",
                                 count, count == 1 ? "" : "s")
                 : 0;
}

static int check_room(const struct trial_changes *changes, const char *folder, struct error *error)
{
    int64_t needed = 0;
    for (const struct trial_change *at = changes->items; at < changes->items + changes->count; at++)
        if (path_within(at->path, folder))
            needed += ROOM_FOR_EACH + (S_ISREG(at->mode) && !at->same_content ? at->size : 0);
    struct statvfs disk;
    if (statvfs(folder, &disk) < 0 || !disk.f_blocks)
        return 0;
    int64_t left = (int64_t)((geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize);
    if (needed <= left)
        return 0;
    return error_message(error, ENOSPC, "nothing was changed: it needs %s in %s, which has %s free",
                         size_label(needed).text, folder, size_label(left).text);
}

int trial_merge_check(const struct trial_changes *changes, struct error *error)
{
    int result = check_conflicts(changes, error);
    for (size_t i = 0; i < changes->trial->folders.count && result == 0; i++)
        result = check_room(changes, changes->trial->folders.items[i], error);
    return result;
}

/* A file that stays keeps its owner, group and extended attributes. A new one gets what its folder
 * gives it, and none of the trial's attributes. */
static int set_attributes(const struct step_context *context, const char *path,
                          const struct trial_change *change)
{
    AUTO(version_release) struct file_version version = { 0 };
    bool stays = (change->disk.mode & S_IFMT) == (change->mode & S_IFMT);
    AUTO_FD int like = nofollow_pin(stays ? change->path : path, &version.facts);
    nofollow_get_xattrs(like, &version.xattrs);
    version.facts.mode = change->mode;
    if (!change->same_content) {
        version.facts.modified_ns = change->modified_ns;
        version.facts.mode &= S_ISREG(change->mode) ? ~(uint32_t)(S_ISUID | S_ISGID) : ~0U;
    }
    return restore_step_attributes(context, path, &version);
}

static int make_new(const struct step_context *context, const struct trial_changes *changes,
                    const struct trial_change *change, const char *temporary)
{
    AUTO_FD int own = trial_pin(changes->trial, change->path, NULL);
    AUTO_FREE char *link = S_ISLNK(change->mode) ? nofollow_link_text(own) : NULL;
    AUTO_FD int content = S_ISREG(change->mode) ? trial_change_open_new(changes, change) : -1;
    int result = S_ISREG(change->mode) && content < 0 ? content
                 : S_ISLNK(change->mode) && !link     ? -EIO
                 : change->is_rewritten ? trial_content_note_merged(changes->trial, change)
                                        : 0;
    if (result < 0)
        return error_errno(context->error, result, "cannot get it from the trial");
    const struct file_version empty = { .facts.mode = change->mode, .link_text = link };
    result = restore_step_create(context, temporary, &empty);
    if (result == 0 && content >= 0)
        result = restore_step_content(context, temporary, content);
    /* Else a power failure could leave the name on an empty file. */
    if (result == 0 && content >= 0 && change->disk.mode) {
        AUTO_FD int pinned = nofollow_pin(temporary, NULL),
                    made = nofollow_reopen(pinned, O_RDONLY);
        if (fdatasync(made) < 0)
            result = error_errno(context->error, errno, "cannot write it");
    }
    return result ?: set_attributes(context, temporary, change);
}

static int check_unchanged(const struct trial_change *change, struct error *error)
{
    struct file_stat now = nofollow_stat_path(change->path);
    bool same = now.mode == change->disk.mode &&
                file_id_equal(&now.identity, &change->disk.identity) &&
                (S_ISDIR(now.mode) || file_stat_unwritten(&now, &change->disk));
    return same ? 0 : error_message(error, ESTALE, "it has changed during the merge");
}

static int apply(const struct step_context *context, const struct trial_changes *changes,
                 const struct trial_change *change)
{
    const char *path = change->path;
    if (!change->mode)
        return check_unchanged(change, context->error) ?: restore_step_remove(context, path);
    if (change->same_content)
        return check_unchanged(change, context->error) ?: set_attributes(context, path, change);

    /* A merge that was killed has left this name in the folder that the next one writes first. */
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *temporary =
        string_format("%s/.gatehouse-staged-%s", folder, path_name(changes->trial->folder));
    int result = nofollow_stat_path(temporary).mode ? restore_step_remove(context, temporary) : 0;
    result = result ?: make_new(context, changes, change, temporary) ?: check_unchanged(change, context->error);
    /* A rename cannot replace a folder with a file, or a file with a folder. */
    if (result == 0 && change->disk.mode && S_ISDIR(change->disk.mode) != S_ISDIR(change->mode))
        result = restore_step_remove(context, path);
    result = result ?: restore_step_replace(context, temporary, path);
    struct error ignored;
    if (result < 0 && nofollow_stat_path(temporary).mode)
        restore_step_remove(&(struct step_context){ context->recorder, &ignored }, temporary);
    return result;
}

static int apply_all(const struct journal_dir *journal, const struct trial_changes *changes,
                     struct error *error)
{
    struct recorder recorder;
    struct error ending;
    recorder_init(&recorder, journal, INT64_MAX, 0);
    pid_t marker = crash_marker_start(journal, 0, 0);
    int result = 0;
    for (size_t i = 0; i < changes->count && result == 0; i++)
        if ((result = apply(&(struct step_context){ &recorder, error }, changes,
                            &changes->items[i])) < 0)
            error_prefix(error, result,
                         "the merge is partly done; merge again to finish it, or take it back with "
                         "`gatehouse undo %" PRId64 "`. It stopped at %s",
                         changes->run->id, changes->items[i].path);
    if (end_state_record(&recorder, true, &ending) < 0)
        error_print(&ending);
    crash_marker_stop(marker);
    recorder_release(&recorder);
    return result;
}

static bool trial_could(enum kind kind, const char *path, void *data)
{
    const struct trial *trial = data;
    bool covered = false;
    for (size_t i = 0; i < trial->folders.count; i++)
        covered |= path_within(path, trial->folders.items[i]);
    return kind == KIND_READ || covered;
}

static void print_notice(const char *op, const char *text, void *data)
{
    notice_print("%s", text);
}

static void stop_loop(void *loop)
{
    uv_stop(loop);
}

/* Commits that a trial made are a run's like any other: what first appears in them must not become
 * a known version, which later runs could write unasked. */
static int apply_as_run(const struct journal_dir *journal, const struct trial_changes *changes,
                        struct error *error)
{
    bool changes_git = false;
    for (size_t i = 0; i < changes->count; i++)
        changes_git |= strcasestr(changes->items[i].path, "/.git") != NULL;
    if (!changes_git)
        return apply_all(journal, changes, error);

    /* These last until the process exits, as known_versions does. */
    uv_loop_t *loop = memory_new(sizeof *loop);
    struct project *project = memory_new(sizeof *project);
    int result = project_find(changes->run->workspace, project, error);
    if (result < 0 || (result = uv_loop_init(loop)) < 0)
        return error_errno(error, result, "cannot examine %s", changes->run->workspace);
    loop_post_init(loop);
    const struct notices notices = { loop, print_notice, NULL };
    struct known_versions *known = known_versions_new(
        &(struct known_deps){ NULL, &notices, project, trial_could, (void *)changes->trial });
    for (size_t i = 0; i < changes->count && result == 0; i++)
        result = known_before_change(known, changes->items[i].path);
    result = result < 0 ? error_errno(error, result, "cannot note the repository's history")
                        : apply_all(journal, changes, error);
    known_finish(known, stop_loop, loop);
    uv_run(loop, UV_RUN_DEFAULT);
    return result;
}

static int sync_folders(const struct trial *trial, struct error *error)
{
    for (size_t i = 0; i < trial->folders.count; i++) {
        AUTO_FD int folder = open(trial->folders.items[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder >= 0 && syncfs(folder) < 0)
            return error_errno(error, errno, "cannot write %s to the disk",
                               trial->folders.items[i]);
    }
    return 0;
}

/* Reading the journal of an interrupted merge notes whether its last rename took place, which can
 * be told only before anything else changes. */
static int open_journal(struct loaded_journal *reading, const struct audit_run *run,
                        struct error *error)
{
    int result = journal_dir_open(&reading->journal, run, error);
    if (result == -ENOENT || result == -ESTALE)
        return journal_dir_create(&reading->journal, run, error);
    return result ?: journal_load_read(reading, true, error);
}

int trial_merge(struct trial *trial, const struct trial_changes *changes, struct error *error)
{
    AUTO_READING struct loaded_journal reading = NO_READING;
    int result = open_journal(&reading, changes->run, error);
    if (result == 0)
        result = trial_changes_note_checked(changes, error)
                     ?: trial_set_state(trial, WORK_MERGING, error);
    if (result == 0)
        result = apply_as_run(&reading.journal, changes, error);
    return result ?: sync_folders(trial, error) ?: trial_remove(trial, error);
}
