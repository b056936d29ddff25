#include "tui/work/pull_request.h"

#include "audit/undo/run_tool.h"
#include "share/base/find_program.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

static bool is_in_project(const char *path, const void *data)
{
    const struct work_git *git = data;
    return path_within(path, git->checkout) || path_within(path, git->record->path);
}

/* The one that the person's shell would run, unless it is among the project's files. */
static int find_gh(const struct work_git *git, struct found_program *gh, struct error *error)
{
    const struct program_search search = { .run_can_write = is_in_project, .data = git };
    if (find_program(&search, "gh", gh, error) < 0 || gh->writable)
        return error_message(error, ENOENT, "--pr needs gh, the GitHub CLI, on PATH");
    return 0;
}

static const char *url_of(const struct work_git *git, const char *remote)
{
    AUTO_FREE char *key = string_format("remote.%s.url", remote);
    return work_git_setting(git, key);
}

int pull_request_check(const struct work_git *git, const char *remote, struct error *error)
{
    AUTO_PROGRAM struct found_program gh = { 0 };
    if (!url_of(git, remote))
        return error_message(error, ENOENT,
                             "the repository has no remote '%s'; name one with --remote", remote);
    return find_gh(git, &gh, error);
}

int pull_request_check_base(const struct work_git *git, const char *remote,
                            const struct worktree_snapshot *snapshot, struct error *error)
{
    AUTO_FREE char *base = NULL, *count = NULL;
    AUTO_FREE char *published = string_format("--remotes=%s", remote);
    int result =
        WORK_GIT(git, (0, .line = &base), error, "merge-base", snapshot->head, snapshot->tip);
    result = result
                 ?: WORK_GIT(git, (GIT_CHECKOUT, .line = &count), error, "rev-list", "--count",
                             base, "--not", published, "--remotes=upstream");
    if (result < 0 || text_equal(count, "0"))
        return result;
    return error_message(
        error, EPERM,
        "that would also publish %s commit%s of %s that %s does not have; push %s first", count,
        text_equal(count, "1") ? "" : "s", snapshot->target + strlen("refs/heads/"), remote,
        text_equal(count, "1") ? "it" : "them");
}

/* gh opens the request in `upstream` if there is one. A branch of a fork is then OWNER:BRANCH. */
static char *name_head(const struct work_git *git, const char *remote)
{
    const char *branch = worktree_record_branch(git->record);
    const char *url = url_of(git, remote), *end = strrchr(url, '/'), *owner = end;
    while (owner && owner > url && !strchr("/:", owner[-1]))
        owner--;
    bool is_fork = url_of(git, "upstream") && !text_equal(remote, "upstream") && strchr(url, ':');
    return is_fork && owner != end ? string_format("%.*s:%s", (int)(end - owner), owner, branch)
                                   : string_copy(branch);
}

static void write_body(const struct work_changes *changes, struct buffer *body)
{
    AUTO_FREE char *totals = work_changes_totals(changes);
    buffer_add_format(body, "%s.\n\n", totals);
    for (size_t i = 0; i < changes->commits.count; i++) {
        AUTO_FREE char *commit = text_safe(changes->commits.items[i]);
        buffer_add_format(body, "- %s\n", commit);
    }
}

static int call_gh(const struct work_git *git, const char *head, const char *title,
                   const struct buffer *body, struct error *error)
{
    AUTO_PROGRAM struct found_program gh = { 0 };
    AUTO_BUFFER struct buffer output = { 0 };
    const char *base = git->record->target + strlen("refs/heads/");
    const char *const argv[] = { "gh", "pr",      "create", "--head",      head, "--base",
                                 base, "--title", title,    "--body-file", "-",  NULL };
    int status = find_gh(git, &gh, error);
    const struct tool_options options = { gh.path, git->checkout, body->data,
                                          .input_size = body->length };
    status = status ?: run_tool_with(git->record->path, argv, &options, &output, error);
    /* An interrupted try may have opened it. */
    if (status > 0 && strstr(error->message, "already exists")) {
        work_say("Its pull request is already open.");
        return 0;
    }
    AUTO_FREE char *said = work_safe_lines(buffer_text(&output));
    fputs(said, stdout);
    return status > 0 ? -EIO : status;
}

static bool uses_lfs(const struct work_git *git)
{
    AUTO_FREE char *objects = path_join(git->record->repository, "lfs/objects");
    return work_git_setting(git, "filter.lfs.clean") &&
           (work_git_setting(git, "lfs.storage") || access(objects, F_OK) == 0);
}

/* Git LFS uploads from its pre-push hook, which is not installed if the run was the first to use
 * LFS. So this gives it what that hook would. The remote's commit is given as unknown, and LFS then
 * leaves out what its other branches have. */
static int upload_lfs_objects(const struct work_git *git, const char *remote, struct error *error)
{
    const struct worktree_record *record = git->record;
    AUTO_BUFFER struct buffer update = { 0 };
    buffer_add_format(&update, "%s %s %s %0*d\n", record->work_commit, record->work_commit,
                      record->reference, (int)strlen(record->work_commit), 0);
    int result = WORK_GIT(git, (GIT_CHECKOUT, .input = &update), error, "lfs", "pre-push", remote,
                          url_of(git, remote));
    return result < 0 ? error_prefix(error, result, "its Git LFS objects were not uploaded") : 0;
}

/* The hook runs in the person's checkout, so any script that it calls is theirs and not the run's.
 * What git and the hook print is shown in full, since a scanner's findings can be long. */
static int push(const struct work_git *git, const char *remote, bool with_hook, bool dry_run,
                struct error *error)
{
    const struct worktree_record *record = git->record;
    AUTO_FREE char *refspec = string_format("%s:%s", record->work_commit, record->reference);
    AUTO_BUFFER struct buffer output = { 0 };
    int result = WORK_GIT(
        git, (GIT_CHECKOUT | GIT_ALL_OUTPUT | (with_hook ? GIT_HOOKS : 0), .output = &output),
        error, "push", "-q", dry_run ? "--dry-run" : "--no-dry-run", "--no-follow-tags",
        "--recurse-submodules=no", "--", remote, refspec);
    AUTO_FREE char *said = work_safe_lines(buffer_text(&output));
    fputs(said, stdout);
    fflush(stdout);
    return result != -EIO
               ? result
               : error_message(
                     error, EIO, "git did not push it, so the worktree stays%s",
                     with_hook ? "; if your pre-push hook refused wrongly, add --no-verify" : "");
}

/* Nothing may be uploaded before the pre-push hook has passed it, and a server refuses a push whose
 * LFS objects it lacks. So with LFS the hook runs in a dry run first. */
static int publish(const struct work_git *git, const char *remote, bool with_hook,
                   struct error *error)
{
    if (!uses_lfs(git))
        return push(git, remote, with_hook, false, error);
    int result = with_hook ? push(git, remote, true, true, error) : 0;
    return result ?: upload_lfs_objects(git, remote, error) ?: push(git, remote, false, false, error);
}

int pull_request_open(const struct work_git *git, const char *remote, bool with_hook,
                      const char *title, const struct work_changes *changes, struct error *error)
{
    int result = publish(git, remote, with_hook, error);
    if (result < 0)
        return result;
    work_say("Pushed %s to %s.", worktree_record_branch(git->record), remote);
    AUTO_FREE char *head = name_head(git, remote);
    AUTO_BUFFER struct buffer body = { 0 };
    write_body(changes, &body);
    result = call_gh(git, head, title, &body, error);
    if (result < 0)
        error_prefix(error, result,
                     "the branch is pushed and the worktree stays, but no pull request was opened");
    return result;
}
