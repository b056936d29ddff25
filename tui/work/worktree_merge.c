/* worktree_merge.c - merges a worktree's work, or pushes it for a pull request.
 *
 * A merge goes in this order, and running it again after a kill goes on from where it stopped:
 *
 *   1. Work out the result and check the checkout. Nothing outside the record's folder changes.
 *   2. Stage the files, and add the new objects to the repository.
 *   3. Store the plan in the record.
 *   4. Update the checkout's files and its index.
 *   5. Move the branch. From here on the work is in the repository.
 *   6. Remove the worktree, unless it has changed since step 1 or holds more than was merged. */
#include "audit/undo/journal_dir.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "tui/work/checkout_update.h"
#include "tui/work/pull_request.h"
#include "tui/work/worktree_ignored.h"
#include "tui/work/worktree_remove.h"
#include "tui/work/worktree_work.h"

#include <fcntl.h>
#include <sys/file.h>

enum { DAY_MS = 24 * 3600 * 1000 };

struct merge_attempt {
    struct worktree_session session;
    const struct merge_options *options;
    struct worktree_snapshot snapshot;
    struct work_changes changes;
    char *fingerprint;
};

static void merge_release(struct merge_attempt *merge)
{
    worktree_session_close(&merge->session);
    worktree_snapshot_release(&merge->snapshot);
    work_changes_release(&merge->changes);
    free(merge->fingerprint);
}

static void replace(char **field, const char *text)
{
    free(*field);
    *field = string_copy(text);
}

static const char *branch_of(const char *ref)
{
    return text_starts(ref, "refs/heads/") ? ref + strlen("refs/heads/") : ref;
}

static int check_version(const struct merge_attempt *merge, const char *id, struct error *error)
{
    AUTO_FREE char *reviewed = worktree_work_reviewed(merge->session.record);
    const char *wanted = merge->options->id ?: reviewed;
    if (wanted && !text_equal(wanted, id))
        return error_message(error, ESTALE,
                             "the work has changed since it was reviewed; look again with "
                             "'gatehouse review %s'",
                             merge->session.operand);
    return 0;
}

static int check_guarded(const struct merge_attempt *merge, struct error *error)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    const struct work_changes *changes = &merge->changes;
    for (const struct work_file *file = changes->files; file < changes->files + changes->count;
         file++) {
        if (!file->guarded || merge->options->guarded)
            continue;
        AUTO_FREE char *patch = work_safe_lines(file->patch ?: "");
        fputs(patch, stdout);
        string_list_add(&paths, file->path);
    }
    AUTO_FREE char *named = work_name_some(&paths);
    return paths.count ? error_message(error, EPERM,
                                       "it changes guarded files (%s) in ways that you have not "
                                       "approved; to accept the changes above, add --guarded",
                                       named)
                       : 0;
}

/* A copy may hold real credentials, which are not to enter the branch's history. */
static int check_copies(const struct merge_attempt *merge, struct error *error)
{
    const struct work_git *git = &merge->session.git;
    const struct worktree_snapshot *snapshot = &merge->snapshot;
    AUTO_STRINGS struct string_list paths = { 0 };
    AUTO_FREE char *base = NULL;
    int result =
        git->record->copies.count ? worktree_changes_in_commits(git, snapshot, &paths, error) : 0;
    size_t i = 0;
    while (i < paths.count && !worktree_record_is_copy(git->record, paths.items[i]))
        i++;
    if (result < 0 || i == paths.count)
        return result;
    return WORK_GIT(git, (0, .line = &base), error, "merge-base", snapshot->head, snapshot->tip)
               ?: error_message(
                      error, EPERM,
                      "its commits hold %s, which a `copy` line brought; to merge the "
                      "other files without the commits, first run 'gatehouse run --workspace "
                      "%s -- git reset %.12s'",
                      paths.items[i], git->record->path, base);
}

static int check_conflicts(const struct merge_attempt *merge, struct error *error)
{
    const struct worktree_session *session = &merge->session;
    const struct worktree_snapshot *snapshot = &merge->snapshot;
    AUTO_FREE char *named = work_name_some(&snapshot->conflicts);
    if (snapshot->unresolved)
        return error_message(error, EBUSY,
                             "the run stopped in a merge or rebase with conflicts; resolve them in "
                             "'gatehouse run --workspace %s -- bash'",
                             session->record->path);
    if (!snapshot->target)
        return error_message(error, EINVAL, "%s is on no branch; switch to one, and merge again",
                             session->git.checkout);
    if (snapshot->conflicts.count && !merge->options->pull_request)
        return error_message(error, EBUSY,
                             "it conflicts with %s in %s; nothing was changed. To resolve that, "
                             "start a shell or an agent with 'gatehouse run --workspace %s -- "
                             "COMMAND', commit there and run 'git merge %s'",
                             branch_of(snapshot->target), named, session->record->path,
                             branch_of(snapshot->target));
    return 0;
}

static int examine(struct merge_attempt *merge, struct error *error)
{
    struct worktree_session *session = &merge->session;
    merge->fingerprint = worktree_record_fingerprint(session->record);
    int result = worktree_snapshot_take(&session->git, &merge->snapshot, error);
    result = result ?: check_version(merge, merge->snapshot.id, error);
    result = result
                 ?: worktree_changes_describe(session->audit, session->run, &session->git,
                                              &merge->snapshot, &(struct work_view){ 0 },
                                              &merge->changes, error);
    return result ?: check_conflicts(merge, error) ?: check_copies(merge, error) ?: check_guarded(merge, error);
}

/* Not from the run's prompt: that is private, and a commit gets published. */
static char *make_subject(const struct merge_attempt *merge)
{
    return string_format("Add the work on %s", worktree_record_branch(merge->session.record));
}

/* As the person, and signed if their commits are. second may be NULL. */
static int make_commit(const struct work_git *git, const char *tree, const char *message,
                       const char *first, const char *second, char **commit, struct error *error)
{
    const char *sign = work_git_setting_is(git, "commit.gpgsign", true) ? "-S" : "--no-gpg-sign";
    return WORK_GIT(git, (GIT_CHECKOUT | GIT_OUR_OBJECTS, .line = commit), error, "commit-tree",
                    sign, "-m", message, tree, "-p", first, second ? "-p" : NULL, second);
}

/* An earlier try's commit is used again, since it may have been pushed. */
static int commit_work(struct merge_attempt *merge, struct error *error)
{
    const struct work_git *git = &merge->session.git;
    const struct worktree_snapshot *snapshot = &merge->snapshot;
    struct worktree_record *record = merge->session.record;
    AUTO_FREE char *commit = NULL;
    bool is_merged = !merge->changes.count && !merge->changes.commits.count;
    if (!snapshot->uncommitted || is_merged)
        commit = string_copy(snapshot->tip);
    else if (merge->options->pull_request && text_equal(record->work_id, snapshot->id))
        commit = work_git_resolve(git, record->work_commit);
    AUTO_FREE char *subject = make_subject(merge);
    int result = commit ? 0
                        : make_commit(git, snapshot->tree, merge->options->message ?: subject,
                                      snapshot->tip, NULL, &commit, error);
    replace(&record->work_id, snapshot->id);
    replace(&record->work_commit, commit);
    replace(&record->target, snapshot->target);
    replace(&record->old_commit, snapshot->head);
    replace(&record->new_commit, commit);
    replace(&record->fingerprint, snapshot->left_out.count ? NULL : merge->fingerprint);
    record->pushed = merge->options->pull_request;
    string_list_release(&record->ignored);
    worktree_ignored_select(record, merge->session.run, &snapshot->ignored, &record->ignored);
    return result;
}

static int commit_merge(struct merge_attempt *merge, struct error *error)
{
    const struct work_git *git = &merge->session.git;
    struct worktree_record *record = merge->session.record;
    bool forward = work_git_is_ancestor(git, record->old_commit, record->work_commit);
    if (work_git_is_ancestor(git, record->work_commit, record->old_commit)) {
        replace(&record->new_commit, record->old_commit);
        return 0;
    }
    if (forward && !work_git_setting_is(git, "merge.ff", false))
        return 0;
    if (text_equal(work_git_setting(git, "merge.ff"), "only"))
        return error_message(error, EBUSY,
                             "%s has moved on, and merge.ff is `only`; commit and run 'git rebase "
                             "%s' in 'gatehouse run --workspace %s -- bash'",
                             branch_of(record->target), branch_of(record->target), record->path);
    AUTO_FREE char *message = string_format("Merge branch '%s'", worktree_record_branch(record));
    free(TAKE(record->new_commit));
    return make_commit(git, merge->snapshot.after, message, record->old_commit, record->work_commit,
                       &record->new_commit, error);
}

/* A run writes the repository's objects, so each is first checked against its id. */
static int store_objects(const struct work_git *git, struct error *error)
{
    const struct worktree_record *record = git->record;
    AUTO_BUFFER struct buffer revisions = { 0 };
    buffer_add_format(&revisions, "%s\n^%s\n", record->new_commit, record->old_commit);
    AUTO_FREE char *path = path_join(git->folder, "new.pack");
    AUTO_FD int pack = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (pack < 0)
        return error_errno(error, errno, "cannot write %s", path);
    int result = WORK_GIT(git, (0, .input = &revisions), error, "rev-list", "--quiet",
                          "--verify-objects", "--stdin");
    result = result
                 ?: WORK_GIT(git, (0, .input = &revisions, .output_fd = pack), error,
                             "pack-objects", "-q", "--revs", "--local", "--window=0", "--stdout");
    lseek(pack, 0, SEEK_SET);
    return result
               ?: WORK_GIT(git, (GIT_CHECKOUT | GIT_TO_THE_END, .input_fd = pack), error,
                           "unpack-objects", "-q");
}

static int update_checkout(struct merge_attempt *merge, const struct tree_changes *files,
                           struct error *error)
{
    const struct work_git *git = &merge->session.git;
    const struct worktree_record *record = merge->session.record;
    AUTO_BUFFER struct buffer updates = { 0 };
    AUTO_FREE char *reason = string_format("gatehouse merge %s", worktree_record_branch(record));
    buffer_add_format(&updates, "update ORIG_HEAD %s\nupdate %s %s %s\n", record->old_commit,
                      record->target, record->new_commit, record->old_commit);
    int result = checkout_update_apply(git, files, error)
                     ?: WORK_GIT(git, (GIT_CHECKOUT | GIT_TO_THE_END, .input = &updates), error,
                                 "update-ref", "-m", reason, "--stdin");
    if (result < 0)
        error_prefix(
            error, result,
            "the merge is half done, and 'gatehouse merge %s' finishes it once this is fixed",
            merge->session.operand);
    return result;
}

static void say_ignored(const struct worktree_record *record)
{
    AUTO_FREE char *named = work_name_some(&record->ignored);
    AUTO_FREE char *folder = worktree_ignored_folder(record);
    AUTO_FREE char *home = xdg_home();
    AUTO_FREE char *shown = path_abbreviate(folder, home);
    work_say("These ignored files are not merged: %s", named);
    work_say("They are kept for %d days in %s", (int)(JOURNAL_AGE_MS / DAY_MS), shown);
}

static int clean_up(struct merge_attempt *merge, struct error *error)
{
    struct worktree_session *session = &merge->session;
    struct worktree_record *record = session->record;
    AUTO_STRINGS struct string_list kept = { 0 };
    AUTO_FREE char *now = worktree_record_fingerprint(record);
    checkout_update_discard(record);
    bool gone = record->stage == WORKTREE_REMOVING && access(record->path, F_OK) < 0;
    if (!gone && !text_equal(now, record->fingerprint)) {
        AUTO_FREE char *why = work_name_some(&merge->snapshot.left_out);
        work_say("The worktree stays in %s, since %s.", record->path,
                 *why ? why : "it holds more than was merged");
        work_say("When you have what you need from it: gatehouse drop %s", session->operand);
        record->stage = WORKTREE_WAITING;
        return worktree_record_save(record, error);
    }
    int result = worktree_remove_merged(&session->git, record, &kept, error);
    AUTO_FREE char *named = work_name_some(&kept);
    if (result == 0)
        work_say("Removed the worktree%s.", record->removed_branches.count > 1 ? " and its branches"
                                            : record->removed_branches.count   ? " and its branch"
                                                                               : "");
    if (result == 0 && kept.count)
        work_say("These branches of the run have other commits, and stay: %s", named);
    if (result == 0 && record->ignored.count)
        say_ignored(record);
    return result;
}

static void say_merged(const struct merge_attempt *merge, const char *verb)
{
    const struct work_changes *changes = &merge->changes;
    AUTO_FREE char *totals = work_changes_totals(changes);
    AUTO_FREE char *home = xdg_home();
    AUTO_FREE char *checkout = path_abbreviate(merge->session.git.checkout, home);
    AUTO_STRINGS struct string_list later = { 0 };
    work_say("%s %s into %s in %s: %s.", verb, worktree_record_branch(merge->session.record),
             changes->into, checkout, totals);
    for (const struct work_file *file = changes->files; file < changes->files + changes->count;
         file++)
        if (file->runs_later)
            string_list_add(&later, file->path);
    AUTO_FREE char *named = work_name_some(&later);
    if (later.count && !merge->options->dry_run)
        work_say("No git hook was run. These files run later, outside the sandbox: %s", named);
}

static int start_merge(struct merge_attempt *merge, struct error *error)
{
    const struct work_git *git = &merge->session.git;
    struct worktree_record *record = merge->session.record;
    AUTO_TREE_CHANGES struct tree_changes files = { 0 };
    int result = examine(merge, error);
    result =
        result
            ?: tree_changes_read(git, merge->snapshot.before, merge->snapshot.after, &files, error);
    result = result ?: checkout_update_check(git, &files, false, error);
    if (result == 0 && merge->options->dry_run)
        say_merged(merge, "Would merge");
    if (result < 0 || merge->options->dry_run)
        return result;
    result = commit_work(merge, error) ?: commit_merge(merge, error);
    result = result ?: checkout_update_stage(git, &files, error) ?: store_objects(git, error);
    /* Signing and staging take time, in which the person may have saved a file. */
    result = result ?: checkout_update_check(git, &files, false, error);
    if (result < 0) {
        checkout_update_discard(record);
        return result;
    }
    record->stage = WORKTREE_MERGING;
    result = worktree_record_save(record, error) ?: update_checkout(merge, &files, error);
    if (result == 0)
        say_merged(merge, "Merged");
    return result ?: clean_up(merge, error);
}

/* Returns 1 if the plan no longer fits the checkout and has been given up. */
static int resume_merge(struct merge_attempt *merge, struct error *error)
{
    const struct work_git *git = &merge->session.git;
    struct worktree_record *record = merge->session.record;
    AUTO_WORKTREE_SNAPSHOT struct worktree_snapshot now = { 0 };
    AUTO_TREE_CHANGES struct tree_changes files = { 0 };
    AUTO_FREE char *target = work_git_resolve(git, record->target);
    AUTO_FREE char *planned = work_git_resolve(git, record->new_commit);
    bool landed = record->stage == WORKTREE_REMOVING ||
                  (target && work_git_is_ancestor(git, record->new_commit, target));
    int result = landed ? 0 : worktree_snapshot_find_target(git, &now, error);
    if (result == 0 && !landed) {
        bool fits = planned && text_equal(now.target, record->target) &&
                    text_equal(now.head, record->old_commit);
        result = fits
                     ? tree_changes_read(git, record->old_commit, record->new_commit, &files, error)
                     : 0;
        result = result ?: checkout_update_check(git, &files, fits, error);
        if (result == 0 && !fits) {
            record->stage = WORKTREE_WAITING;
            return merge->options->dry_run ? 1 : (worktree_record_save(record, error) ?: 1);
        }
    }
    if (result == 0 && merge->options->dry_run)
        work_say("Would finish the merge that was interrupted.");
    if (result < 0 || merge->options->dry_run)
        return result;
    if (!landed && (result = update_checkout(merge, &files, error)) < 0)
        return result;
    work_say("Finished the interrupted merge of %s.", worktree_record_branch(record));
    return clean_up(merge, error);
}

static char *make_title(const struct merge_attempt *merge)
{
    const struct string_list *commits = &merge->changes.commits;
    const char *message = merge->options->message;
    if (message)
        return memory_copy(message, strcspn(message, "\n"));
    if (commits->count)
        return text_safe(strchr(commits->items[0], ' ') + 1);
    return make_subject(merge);
}

static int open_pull_request(struct merge_attempt *merge, struct error *error)
{
    const struct work_git *git = &merge->session.git;
    struct worktree_record *record = merge->session.record;
    const char *remote = merge->options->remote ?: "origin";
    int result = pull_request_check(git, remote, error) ?: examine(merge, error);
    if (result == 0 && !merge->changes.count)
        return error_message(error, ENOENT, "it changes no file, so there is nothing to propose");
    result = result ?: pull_request_check_base(git, remote, &merge->snapshot, error);
    if (result == 0 && merge->options->dry_run)
        work_say("Would push %s to %s and open a pull request.", worktree_record_branch(record),
                 remote);
    if (result < 0 || merge->options->dry_run)
        return result;
    AUTO_FREE char *title = make_title(merge);
    result = commit_work(merge, error) ?: store_objects(git, error);
    result = result ?: worktree_record_save(record, error);
    result = result
                 ?: pull_request_open(git, remote, !merge->options->no_verify, title,
                                      &merge->changes, error);
    return result ?: clean_up(merge, error);
}

int worktree_merge(struct audit *audit, struct work *work, const struct merge_options *options,
                   struct error *error)
{
    AUTO(merge_release) struct merge_attempt merge = { .options = options };
    int result = worktree_session_open(&merge.session, audit, work, true, error);
    if (result < 0)
        return result;
    /* Two merges into one checkout would each find it clean. */
    AUTO_FD int checkout = open(merge.session.git.checkout, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TEMP_FAILURE_RETRY(flock(checkout, LOCK_EX));
    enum worktree_stage stage = merge.session.record->stage;
    if (stage == WORKTREE_MERGED)
        return error_message(error, EALREADY, "another command has just merged it");
    if (stage >= WORKTREE_DROPPING)
        return error_message(error, EBUSY,
                             "it is being dropped; 'gatehouse drop %s' finishes that, and --undo "
                             "then brings it back",
                             merge.session.operand);
    if (stage == WORKTREE_MERGING && options->pull_request)
        return error_message(error, EBUSY, "a merge was interrupted; finish it without --pr");
    if (stage != WORKTREE_WAITING && (result = resume_merge(&merge, error)) <= 0)
        return result;
    return options->pull_request ? open_pull_request(&merge, error) : start_merge(&merge, error);
}
