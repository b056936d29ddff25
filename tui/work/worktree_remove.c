/* A dropped worktree is renamed to `.dropped/KEY` among the worktrees, which takes no time however
 * large it is. The record's folder gets a copy of its git folder, and a pack of its commits, so
 * that no ref has to keep them from `git gc`. */
#include "tui/work/worktree_remove.h"

#include "audit/undo/git_refs.h"
#include "audit/undo/nofollow_fs.h"
#include "audit/undo/run_tool.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/client/worktree.h"
#include "tui/work/worktree_ignored.h"
#include "tui/work/worktree_snapshot.h"

#include <fcntl.h>

#define SAVED_GIT_DIR "git-dir"
#define SAVED_PACK "commits.pack"

static char *aside_path(const struct worktree_record *record)
{
    AUTO_FREE char *project = path_parent(record->path);
    AUTO_FREE char *worktrees = path_parent(project);
    return string_format("%s/.dropped/%s", worktrees, path_name(record->folder));
}

static bool exists(const char *path)
{
    return nofollow_stat_path(path).mode;
}

static int set_stage(struct worktree_record *record, enum worktree_stage stage, struct error *error)
{
    record->stage = stage;
    record->ended_ms = stage == WORKTREE_WAITING ? 0 : clock_wall_ms();
    return worktree_record_save(record, error);
}

static int lock_project(const struct worktree_record *record, struct error *error)
{
    AUTO_FREE char *folder = path_parent(record->path);
    return worktree_lock_project(folder, error);
}

static const char *ref_of(const char *branch)
{
    return strchr(branch, ' ') + 1;
}

static char *id_of(const char *branch)
{
    return memory_copy(branch, strcspn(branch, " "));
}

/* Adds "ID REF" for the run's own branch and those that it made, but not one that somebody has
 * moved since or has checked out in another worktree. */
static int list_branches(const struct work_git *git, struct string_list *branches,
                         struct error *error)
{
    const struct worktree_record *record = git->record;
    AUTO_BUFFER struct buffer listed = { 0 };
    int result =
        WORK_GIT(git, (GIT_CHECKOUT | GIT_TIME_LIMIT, .output = &listed), error, "for-each-ref",
                 "--format=%(objectname) %(refname)%00%(worktreepath)%00", "refs/heads/");
    size_t at = 0;
    for (const char *branch; (branch = work_git_next(&listed, &at)) && strchr(branch, ' ');) {
        const char *worktree = work_git_next(&listed, &at) ?: "";
        branch += *branch == '\n';
        bool is_runs = text_equal(ref_of(branch), record->reference) ||
                       string_list_contains(&record->made_branches, branch);
        if (is_runs && (!*worktree || text_equal(worktree, record->path)))
            string_list_add(branches, branch);
    }
    return result;
}

static int delete_branches(const struct work_git *git, struct error *error)
{
    const struct string_list *branches = &git->record->removed_branches;
    int result = 0;
    for (size_t i = 0; i < branches->count && result == 0; i++) {
        const char *ref = ref_of(branches->items[i]);
        AUTO_FREE char *id = id_of(branches->items[i]);
        /* Not work_git_resolve: a run can point its branch at what is no commit. */
        AUTO_FREE char *now = NULL;
        WORK_GIT(git, (GIT_CHECKOUT | GIT_TIME_LIMIT, .line = &now), error, "rev-parse", "-q",
                 "--verify", ref);
        if (text_equal(now, id))
            result = WORK_GIT(git, (GIT_CHECKOUT | GIT_TO_THE_END), error, "update-ref",
                              "--no-deref", "-d", ref, id);
    }
    return result;
}

static int pin_git_dir_parent(const struct worktree_record *record)
{
    AUTO_FREE char *parent = path_parent(record->git_dir);
    return nofollow_pin(parent, NULL);
}

/* After `git worktree prune`, another worktree may have got the same folder. */
static bool is_git_dir_anothers(const struct worktree_record *record)
{
    AUTO_FREE char *file = path_join(record->git_dir, "gitdir");
    AUTO_BUFFER struct buffer named = { 0 };
    git_read_file(file, &named);
    AUTO_FREE char *written =
        memory_copy(buffer_text(&named), strcspn(buffer_text(&named), "\r\n"));
    AUTO_FREE char *dot_git = path_clean(record->git_dir, written);
    return *written && !path_within(dot_git, record->path) && exists(dot_git);
}

/* Renaming a folder needs permission to write it, which a run may have taken away. */
static int move_folder(const char *from, const char *to)
{
    AUTO_FD int pinned = nofollow_pin(from, NULL);
    int mode = nofollow_grant_owner(pinned, S_IRWXU);
    int result = renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) < 0 ? -errno : 0;
    nofollow_restore_mode(pinned, mode);
    return result;
}

static int take_out(const struct work_git *git, const struct worktree_record *record,
                    struct error *error)
{
    AUTO_FREE char *aside = aside_path(record);
    AUTO_FREE char *parent = path_parent(aside);
    AUTO_FD int lock = lock_project(record, error);
    if (lock < 0)
        return lock;
    int result = io_make_folders(parent, S_IRWXU);
    if (result == 0 && exists(record->path))
        result = move_folder(record->path, aside);
    if (result < 0)
        return error_errno(error, result, "cannot move %s to %s", record->path, aside);
    AUTO_FD int holder = git ? pin_git_dir_parent(record) : -1;
    if (holder >= 0 && !is_git_dir_anothers(record))
        result = io_remove_tree(holder, path_name(record->git_dir));
    if (result < 0)
        return error_errno(error, result, "cannot remove %s", record->git_dir);
    return git ? delete_branches(git, error) : 0;
}

static int remove_folder(const char *folder, struct error *error)
{
    int result = io_remove_tree(AT_FDCWD, folder);
    return result < 0 ? error_errno(error, result, "cannot remove %s", folder) : 0;
}

int worktree_remove_sort_branches(const struct work_git *git, const char *commit,
                                  struct string_list *contained, struct string_list *others,
                                  struct error *error)
{
    AUTO_STRINGS struct string_list branches = { 0 };
    AUTO_FREE char *head = work_git_resolve(git, "HEAD");
    int result = list_branches(git, &branches, error);
    for (size_t i = 0; i < branches.count; i++) {
        AUTO_FREE char *id = id_of(branches.items[i]);
        if (work_git_is_ancestor(git, id, commit) || (head && work_git_is_ancestor(git, id, head)))
            string_list_add(contained, branches.items[i]);
        else
            string_list_add(others, ref_of(branches.items[i]) + strlen("refs/heads/"));
    }
    return result;
}

int worktree_remove_merged(const struct work_git *git, struct worktree_record *record,
                           struct string_list *kept, struct error *error)
{
    AUTO_FREE char *aside = aside_path(record);
    string_list_release(&record->removed_branches);
    int result = worktree_remove_sort_branches(git, record->work_commit, &record->removed_branches,
                                               kept, error);
    result = result ?: set_stage(record, WORKTREE_REMOVING, error);
    result = result ?: take_out(git, record, error);
    result = result ?: worktree_ignored_keep(record, aside, error) ?: remove_folder(aside, error);
    return result ?: set_stage(record, WORKTREE_MERGED, error);
}

static int copy_tree(const struct worktree_record *record, const char *from, const char *to,
                     int lock, struct error *error)
{
    const char *const argv[] = { "cp", "-a", "-T", "--", from, to, NULL };
    AUTO_BUFFER struct buffer output = { 0 };
    io_remove_tree(AT_FDCWD, to);
    int status = run_tool(record->path, argv, (const int[]){ lock, -1 }, &output, error);
    return status > 0 ? -EIO : status;
}

/* Git cannot pack a history that lacks commits, and everybody's gc and fetch fail until such a
 * branch has been dropped. */
static void add_if_whole(const struct work_git *git, const char *id, const char *head,
                         struct buffer *revisions)
{
    struct error ignored;
    if (WORK_GIT(git, (0), &ignored, "rev-list", "--quiet", id, "--not", head) != -EIO)
        buffer_add_format(revisions, "%s\n", id);
}

/* Staged content is packed too, so that the index is whole again after an undo. */
static int pack_commits(const struct work_git *git, struct error *error)
{
    const struct worktree_record *record = git->record;
    AUTO_FREE char *tip = worktree_snapshot_tip(git);
    AUTO_FREE char *head = work_git_resolve(git, "HEAD");
    AUTO_BUFFER struct buffer revisions = { 0 };
    for (size_t i = 0; i < record->removed_branches.count; i++) {
        AUTO_FREE char *id = id_of(record->removed_branches.items[i]);
        add_if_whole(git, id, head, &revisions);
    }
    if (tip)
        add_if_whole(git, tip, head, &revisions);
    if (head)
        buffer_add_format(&revisions, "^%s\n^%s^{tree}\n", head, head);
    AUTO_FREE char *path = path_join(record->folder, SAVED_PACK);
    AUTO_FD int pack = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (pack < 0)
        return error_errno(error, errno, "cannot write %s", path);
    bool has_index = worktree_snapshot_take_index(git, record->git_dir) == 0 &&
                     WORK_GIT(git, (0, .index = RUN_INDEX), error, "ls-files", "--", "none") == 0;
    int result = WORK_GIT(
        git, (0, .index = has_index ? RUN_INDEX : NULL, .input = &revisions, .output_fd = pack),
        error, "pack-objects", "-q", "--revs", "--indexed-objects", "--missing=allow-any",
        "--stdout");
    return result == 0 && fsync(pack) < 0 ? error_errno(error, errno, "cannot write %s", path)
                                          : result;
}

static int save_git_state(const struct work_git *git, struct worktree_record *record,
                          struct error *error)
{
    AUTO_FREE char *saved = path_join(record->folder, SAVED_GIT_DIR);
    int result = list_branches(git, &record->removed_branches, error) ?: pack_commits(git, error);
    if (result == 0 && S_ISDIR(nofollow_stat_path(record->git_dir).mode) &&
        !is_git_dir_anothers(record))
        result = copy_tree(record, record->git_dir, saved, git->lock, error);
    return result;
}

int worktree_remove_dropped(const struct work_git *git, struct worktree_record *record,
                            struct error *error)
{
    int result = 0;
    if (record->stage != WORKTREE_DROPPING) {
        string_list_release(&record->removed_branches);
        result = git ? save_git_state(git, record, error) : 0;
        result = result ?: set_stage(record, WORKTREE_DROPPING, error);
    }
    result = result ?: take_out(git, record, error);
    return result ?: set_stage(record, WORKTREE_DROPPED, error);
}

static int check_room(const struct work_git *git, const char *aside, struct error *error)
{
    const struct worktree_record *record = git->record;
    const char *taken = exists(aside) && exists(record->path) ? record->path
                        : is_git_dir_anothers(record)         ? record->git_dir
                                                              : NULL;
    for (size_t i = 0; !taken && i < record->removed_branches.count; i++) {
        const char *branch = record->removed_branches.items[i];
        AUTO_FREE char *now = work_git_resolve(git, ref_of(branch));
        if (now && !text_starts(branch, now))
            taken = ref_of(branch);
    }
    return taken ? error_message(error, EEXIST, "%s exists again; rename or remove it first", taken)
                 : 0;
}

static int restore_branches(const struct work_git *git, struct error *error)
{
    const struct worktree_record *record = git->record;
    const unsigned flags = GIT_CHECKOUT | GIT_TO_THE_END;
    AUTO_FREE char *path = path_join(record->folder, SAVED_PACK);
    AUTO_FD int pack = open(path, O_RDONLY | O_CLOEXEC);
    int result =
        pack < 0 ? 0 : WORK_GIT(git, (flags, .input_fd = pack), error, "unpack-objects", "-q");
    for (size_t i = 0; i < record->removed_branches.count && result == 0; i++) {
        const char *branch = record->removed_branches.items[i];
        AUTO_FREE char *id = id_of(branch);
        AUTO_FREE char *commit = work_git_resolve(git, id);
        if (commit)
            result = WORK_GIT(git, (flags), error, "update-ref", "-m", "gatehouse drop --undo",
                              "--no-deref", ref_of(branch), id);
    }
    return result;
}

/* The copy is made under another name, since git fails on a worktree that is half there. */
static int restore_git_dir(const struct work_git *git, const char *saved, struct error *error)
{
    const struct worktree_record *record = git->record;
    AUTO_FREE char *parent = path_parent(record->git_dir);
    AUTO_FREE char *copy =
        string_format("%s/gatehouse-%s", record->repository, path_name(record->folder));
    if (!exists(saved) || exists(record->git_dir))
        return 0;
    int result = copy_tree(record, saved, copy, git->lock, error);
    mkdir(parent, ACCESSPERMS);
    AUTO_FD int holder = pin_git_dir_parent(record);
    if (result == 0 && renameat(AT_FDCWD, copy, holder, path_name(record->git_dir)) < 0)
        result = error_errno(error, errno, "cannot make %s", record->git_dir);
    return result;
}

int worktree_remove_undo(const struct work_git *git, struct worktree_record *record,
                         struct error *error)
{
    AUTO_FREE char *aside = aside_path(record);
    AUTO_FREE char *saved = path_join(record->folder, SAVED_GIT_DIR);
    AUTO_FREE char *pack = path_join(record->folder, SAVED_PACK);
    AUTO_FD int lock = lock_project(record, error);
    int result = lock < 0 ? lock : check_room(git, aside, error);
    result = result ?: set_stage(record, WORKTREE_RESTORING, error);
    result = result ?: restore_branches(git, error) ?: restore_git_dir(git, saved, error);
    if (result == 0 && exists(aside) && (result = move_folder(aside, record->path)) < 0)
        return error_errno(error, result, "cannot move %s to %s", aside, record->path);
    result = result ?: set_stage(record, WORKTREE_WAITING, error);
    if (result == 0) {
        io_remove_tree(AT_FDCWD, saved);
        unlink(pack);
    }
    return result;
}

int worktree_remove_record(const struct worktree_record *record, struct error *error)
{
    AUTO_FREE char *aside = aside_path(record);
    AUTO_FREE char *ignored = worktree_ignored_folder(record);
    return remove_folder(aside, error) ?: remove_folder(ignored, error) ?: remove_folder(record->folder, error);
}
