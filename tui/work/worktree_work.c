#include "tui/work/worktree_work.h"

#include "audit/undo/nofollow_fs.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/known/known_folder.h"
#include "supervisor/rules/project.h"
#include "tui/client/worktree.h"
#include "tui/work/checkout_update.h"
#include "tui/work/worktree_ignored.h"
#include "tui/work/worktree_remove.h"

#include <fcntl.h>
#include <inttypes.h>

#define REVIEWED "reviewed"

enum { MAX_ID_BYTES = 100 };

static void release_own(void *own)
{
    worktree_record_release(&((struct worktree_work *)own)->record);
    free(own);
}

static struct worktree_record *record_of(const struct work *work)
{
    return &((struct worktree_work *)work->own)->record;
}

/* Takes over the record. */
static void add_record(struct work_list *list, struct worktree_record *record)
{
    static const enum work_state states[] = {
        [WORKTREE_WAITING] = WORK_WAITING,   [WORKTREE_MERGING] = WORK_MERGING,
        [WORKTREE_REMOVING] = WORK_MERGING,  [WORKTREE_MERGED] = WORK_MERGED,
        [WORKTREE_DROPPING] = WORK_WAITING,  [WORKTREE_DROPPED] = WORK_DROPPED,
        [WORKTREE_RESTORING] = WORK_DROPPED,
    };
    struct worktree_work *own = memory_new(sizeof *own);
    own->record = *record;
    bool has_kept = record->stage == WORKTREE_MERGED && record->ignored.count;
    work_list_add(
        list, (struct work){ &worktree_kind, .own = own,
                             .name = string_copy(worktree_record_branch(record)),
                             .state = states[record->stage], .ended_ms = record->ended_ms,
                             .pushed = record->pushed,
                             .kept_folder = has_kept ? worktree_ignored_folder(record) : NULL });
    *record = (struct worktree_record){ 0 };
}

static bool has_record(const struct work_list *list, const char *path)
{
    for (const struct work *work = list->items; work < list->items + list->count; work++)
        if (work->state != WORK_MERGED && text_equal(record_of(work)->path, path))
            return true;
    return false;
}

static int note_newest_run(const struct audit_run *run, void *data)
{
    struct worktree_record *record = data;
    if (text_equal(run->workspace, record->path)) {
        free(record->project);
        record->project = string_copy(run->project);
        record->made_ms = run->started_ms;
    }
    return 0;
}

/* git names it after the worktree, with a number if that name is taken. */
static char *find_git_dir(const struct worktree_record *record)
{
    AUTO_FREE char *parent = path_join(record->repository, "worktrees");
    AUTO_FREE char *dot_git = path_join(record->path, ".git");
    AUTO_STRINGS struct string_list folders = { 0 };
    nofollow_children(parent, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_FREE char *back = project_read_pointer(folders.items[i], "gitdir", "");
        if (text_starts(path_name(folders.items[i]), path_name(record->path)) &&
            text_equal(back, dot_git))
            return string_copy(folders.items[i]);
    }
    return path_join(parent, path_name(record->path));
}

/* Earlier releases kept no record, so the history says whose worktree it is. Without one, its .git
 * file is believed if it leads to the project whose folder holds the worktree. */
static void adopt(struct audit *audit, const char *path, struct work_list *list)
{
    struct error ignored;
    AUTO_WORKTREE_RECORD struct worktree_record record = { .path = string_copy(path) };
    AUTO(project_release) struct project project = { 0 };
    audit_run_each(audit, note_newest_run, &record, &ignored);
    bool has_checkout =
        record.project && project_find(record.project, &project, &ignored) == 0 && project.git_dir;
    if (!has_checkout) {
        project_release(&project);
        if (project_find(path, &project, &ignored) < 0 || !project.git_dir)
            return;
    }
    AUTO_FREE char *folder = worktree_record_project_folder(project.root);
    AUTO_FREE char *parent = path_parent(path);
    if (!text_equal(folder, parent) || path_within(project.git_common_dir, parent))
        return;
    record.project = record.project ?: string_copy(project.root);
    record.checkout = string_copy(project.root);
    record.repository = string_copy(project.git_common_dir);
    record.git_dir = find_git_dir(&record);
    record.reference = string_format("refs/heads/gatehouse/%s", path_name(path));
    if (worktree_record_save(&record, &ignored) == 0)
        add_record(list, &record);
}

static void load_records(struct work_list *list)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    worktree_record_list(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        struct error error;
        AUTO_WORKTREE_RECORD struct worktree_record record = { 0 };
        int result = worktree_record_load(folders.items[i], &record, &error);
        if (result < 0 && result != -ENOENT)
            error_print(&error);
        if (result < 0)
            continue;
        /* A person has removed it. Its branch, if that is left, is an ordinary one. */
        if (record.stage == WORKTREE_WAITING && access(record.path, F_OK) < 0 && errno == ENOENT)
            continue;
        add_record(list, &record);
    }
}

/* A worktree that is being made has no record yet, but its project's folder is locked. */
static void adopt_all(struct audit *audit, struct work_list *list)
{
    AUTO_FREE char *worktrees = worktree_record_worktrees();
    AUTO_STRINGS struct string_list projects = { 0 };
    nofollow_children(worktrees, &projects);
    for (size_t i = 0; i < projects.count; i++) {
        AUTO_STRINGS struct string_list paths = { 0 };
        if (*path_name(projects.items[i]) != '.')
            nofollow_children(projects.items[i], &paths);
        for (size_t j = 0; j < paths.count; j++) {
            if (has_record(list, paths.items[j]))
                continue;
            AUTO_FD int lock = worktree_lock_project(projects.items[i], &(struct error){ "" });
            work_list_release(list);
            load_records(list);
            if (lock >= 0 && !has_record(list, paths.items[j]))
                adopt(audit, paths.items[j], list);
        }
    }
}

/* A path is used again once its worktree has gone, so a run belongs to the newest one before it. */
static int assign_run(const struct audit_run *run, void *data)
{
    const struct work_list *list = data;
    struct work *found = NULL;
    for (struct work *work = list->items; work < list->items + list->count; work++) {
        const struct worktree_record *record = record_of(work);
        if (path_within(run->workspace, record->path) && record->made_ms <= run->started_ms &&
            (work_waits(work) || run->started_ms <= record->ended_ms) &&
            (!found || record->made_ms > record_of(found)->made_ms))
            found = work;
    }
    if (found) {
        struct worktree_work *own = found->own;
        found->run = found->run ?: run->id;
        found->later_run = run->id;
        buffer_add(&found->all_runs, &run->id, sizeof run->id);
        found->live |= text_equal(run->state, "running");
        own->run_end_ms = text_equal(run->state, "died") ? 0 : run->ended_ms;
    }
    return 0;
}

static int list_worktrees(struct audit *audit, struct work_list *all, struct error *error)
{
    struct work_list list = { 0 };
    load_records(&list);
    adopt_all(audit, &list);
    int result = list.count ? audit_run_each(audit, assign_run, &list, error) : 0;
    for (struct work *work = list.items; work < list.items + list.count; work++) {
        if (!work->run && work->state == WORK_WAITING) {
            AUTO_FD int lock = worktree_record_lock(record_of(work), false);
            work->live = lock == -EWOULDBLOCK; /* its run is starting */
        }
        work_list_add(all, *work);
    }
    free(list.items);
    return result;
}

int worktree_session_open(struct worktree_session *session, struct audit *audit, struct work *work,
                          bool for_change, struct error *error)
{
    struct worktree_work *own = work->own;
    struct worktree_record *record = &own->record;
    *session = (struct worktree_session){ audit, work, record, .operand = work_operand(work) };
    if (for_change) {
        AUTO_FREE char *folder = string_copy(record->folder);
        int lock = worktree_record_lock(record, true);
        if (lock < 0)
            return error_errno(error, lock, "cannot lock %s", folder);
        session->lock = lock;
        int result = worktree_record_load(folder, record, error);
        if (result < 0)
            return result == -ENOENT ? error_message(error, result, "it left no work") : result;
        worktree_find_branches(audit, work->run, record);
    }
    int result = work->run ? audit_run_find(audit, session->operand, &session->run, error) : 0;
    result = result ?: work_git_open(&session->git, record, own->run_end_ms, error);
    session->git.lock = session->lock ?: -1;
    return result;
}

void worktree_session_close(struct worktree_session *session)
{
    work_git_close(&session->git);
    audit_run_free(session->run);
    free(session->operand);
    if (session->lock)
        close(session->lock);
    *session = (struct worktree_session){ 0 };
}

char *worktree_work_reviewed(const struct worktree_record *record)
{
    AUTO_FD int folder = open(record->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_BUFFER struct buffer id = { 0 };
    return known_folder_read(folder, REVIEWED, MAX_ID_BYTES, &id) == 0 ? buffer_take(&id) : NULL;
}

static int mark_reviewed(const struct worktree_record *record, char *id, struct error *error)
{
    AUTO_FREE char *before = worktree_work_reviewed(record);
    AUTO_FD int folder = open(record->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const struct buffer text = { id, .length = strlen(id) };
    int result = text_equal(before, id) ? 0 : known_folder_write(folder, REVIEWED, &text);
    return result < 0 ? error_errno(error, result, "cannot write in %s", record->folder) : 0;
}

/* While the checkout is half merged, the stored plan stands for the worktree. */
static void recall_merge(const struct worktree_record *record, struct worktree_snapshot *snapshot)
{
    *snapshot = (struct worktree_snapshot){
        .tip = string_copy(record->work_commit),
        .id = string_copy(record->work_id),
        .target = string_copy(record->target),
        .head = string_copy(record->old_commit),
        .before = string_copy(record->old_commit),
        .after = string_copy(record->new_commit),
    };
}

static int remark_on_branches(struct worktree_session *session, const char *tip,
                              struct work_changes *changes, struct error *error)
{
    AUTO_STRINGS struct string_list contained = { 0 }, others = { 0 };
    worktree_find_branches(session->audit, session->work->run, session->record);
    int result = worktree_remove_sort_branches(&session->git, tip, &contained, &others, error);
    for (size_t i = 0; i < others.count; i++)
        string_list_give(
            &changes->remarks,
            string_format(
                "the run's branch %s has other commits: a merge leaves it, and a drop removes it",
                others.items[i]));
    return result;
}

static void remark_on_ignored(const struct worktree_session *session,
                              const struct worktree_snapshot *snapshot,
                              struct work_changes *changes)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    worktree_ignored_select(session->record, session->run, &snapshot->ignored, &paths);
    AUTO_FREE char *named = work_name_some(&paths);
    if (paths.count)
        string_list_give(&changes->remarks,
                         string_format("a merge sets these ignored files aside: %s", named));
}

static bool names_broken_history(const struct work_git *git, const char *name, const char *head)
{
    struct error ignored;
    AUTO_FREE char *id = NULL;
    if (WORK_GIT(git, (GIT_CHECKOUT | GIT_TIME_LIMIT, .line = &id), &ignored, "rev-parse", "-q",
                 "--verify", name) < 0)
        return false;
    AUTO_FREE char *commit = string_format("%s^{commit}", id);
    return WORK_GIT(git, (0), &ignored, "rev-list", "--quiet", commit, "--not", head) == -EIO;
}

/* Git never points a ref at a missing commit, but a run can write its own refs directly.
 * Everybody's gc and fetch then fail, with a message that does not say what to do. */
static void remark_on_damage(const struct worktree_session *session, struct work_changes *changes)
{
    const struct worktree_record *record = session->record;
    AUTO_FREE char *head = work_git_resolve(&session->git, "HEAD");
    AUTO_FREE char *own_head = string_format("worktrees/%s/HEAD", path_name(record->git_dir));
    bool broken = names_broken_history(&session->git, own_head, head) ||
                  names_broken_history(&session->git, record->reference, head);
    for (size_t i = 0; !broken && i < record->made_branches.count; i++)
        broken = names_broken_history(
            &session->git, strstr(record->made_branches.items[i], "refs/") ?: "HEAD", head);
    if (broken)
        string_list_give(
            &changes->remarks,
            string_format("the run pointed its HEAD or a branch at missing commits, so "
                          "`git gc` and `git fetch` can fail until `gatehouse drop %s`",
                          session->operand));
}

static int inspect(struct audit *audit, struct work *work, const struct work_view *view,
                   struct work_changes *changes, struct error *error)
{
    AUTO_WORKTREE_SESSION struct worktree_session session = { 0 };
    AUTO_WORKTREE_SNAPSHOT struct worktree_snapshot snapshot = { 0 };
    const struct worktree_record *record = record_of(work);
    changes->branch = string_copy(worktree_record_branch(record));
    changes->folder = string_copy(record->path);
    if (record->stage == WORKTREE_DROPPING)
        return error_message(error, EBUSY, "a drop was interrupted, and another will finish it");
    int result = worktree_session_open(&session, audit, work, false, error);
    if (result == 0 && !view->totals_only)
        remark_on_damage(&session, changes);
    if (result == 0 && work->state == WORK_MERGING)
        recall_merge(record, &snapshot);
    else if (result == 0)
        result = worktree_snapshot_take(&session.git, &snapshot, error);
    if (result == 0)
        result = worktree_changes_describe(audit, session.run, &session.git, &snapshot, view,
                                           changes, error);
    if (result == 0 && !view->totals_only) {
        remark_on_ignored(&session, &snapshot, changes);
        result = remark_on_branches(&session, snapshot.tip, changes, error);
    }
    return result == 0 && view->is_for_review ? mark_reviewed(record, snapshot.id, error) : result;
}

static int drop(struct audit *audit, struct work *work, struct error *error)
{
    AUTO_WORKTREE_SESSION struct worktree_session session = { 0 };
    int opened = worktree_session_open(&session, audit, work, true, error);
    if (opened < 0 && opened != -ENODEV)
        return opened;
    struct worktree_record *record = session.record;
    if (record->stage == WORKTREE_REMOVING || record->stage == WORKTREE_MERGED)
        return error_message(error, EALREADY, "it is merged; 'gatehouse merge %s' cleans up",
                             session.operand);
    if (record->stage == WORKTREE_DROPPED)
        return error_message(error, EALREADY, "it is already dropped");
    if (record->stage == WORKTREE_MERGING)
        notice_print("an interrupted merge may have left some of its files in %s",
                     record->checkout);
    int result = worktree_remove_dropped(opened == 0 ? &session.git : NULL, record, error);
    if (result < 0)
        return result;
    checkout_update_discard(record);
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_format(&line, "Dropped the worktree %s", path_name(record->path));
    for (size_t i = 0; i < record->removed_branches.count; i++)
        buffer_add_format(&line, "%s%s",
                          i                                    ? ", "
                          : record->removed_branches.count > 1 ? " and the branches "
                                                               : " and the branch ",
                          strchr(record->removed_branches.items[i], ' ') + strlen(" refs/heads/"));
    work_say("%s.", line.data);
    work_say("To bring it back: gatehouse drop --undo %s", session.operand);
    return 0;
}

static int restore(struct audit *audit, struct work *work, struct error *error)
{
    AUTO_WORKTREE_SESSION struct worktree_session session = { 0 };
    int result = worktree_session_open(&session, audit, work, true, error);
    if (result < 0)
        return result;
    if (session.record->stage != WORKTREE_DROPPED && session.record->stage != WORKTREE_RESTORING)
        return error_message(error, EALREADY, "it is not dropped");
    result = worktree_remove_undo(&session.git, session.record, error);
    if (result == 0)
        work_say("The work is back in %s, on the branch %s.", session.record->path,
                 worktree_record_branch(session.record));
    return result;
}

/* It may have been brought back since it was listed. */
static int forget(struct work *work, struct error *error)
{
    AUTO_WORKTREE_RECORD struct worktree_record now = { 0 };
    AUTO_FD int lock = worktree_record_lock(record_of(work), false);
    if (lock < 0 || worktree_record_load(record_of(work)->folder, &now, error) < 0 ||
        now.stage != record_of(work)->stage || now.stage == WORKTREE_RESTORING)
        return error_message(error, EBUSY, "it is in use");
    return worktree_remove_record(&now, error);
}

const struct work_kind worktree_kind = {
    .name = "worktree",
    .list = list_worktrees,
    .inspect = inspect,
    .merge = worktree_merge,
    .drop = drop,
    .restore = restore,
    .forget = forget,
    .release = release_own,
};
