#include "tui/work/worktree_changes.h"

#include "audit/undo/nofollow_fs.h"
#include "audit/undo/patch.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/known/approved_versions.h"
#include "tui/client/rule_history.h"
#include "tui/work/runs_later.h"

#include <sys/mman.h>

enum { MAX_GUARDED_BYTES = 64 << 20 };

/* git prints ":MODE MODE ID ID STATUS" and the paths for each change, and then its line counts. */
int tree_changes_read(const struct work_git *git, const char *before, const char *after,
                      struct tree_changes *list, struct error *error)
{
    int result = WORK_GIT(git, (0, .output = &list->text), error, "diff-tree", "-r", "-z", "-M",
                          "--raw", "--numstat", before, after);
    size_t at = 0, counted = 0;
    for (const char *field; result == 0 && (field = work_git_next(&list->text, &at));) {
        char *rest;
        if (*field != ':' && counted < list->count) {
            struct tree_change *change = &list->items[counted++];
            change->added = strtoll(field, &rest, 10);
            change->removed = strtoll(rest, NULL, 10);
            for (int i = 0; i < 2 && change->path != change->old_path; i++)
                work_git_next(&list->text, &at);
            continue;
        }
        struct tree_change change = { .old_mode = (uint32_t)strtoul(field + 1, &rest, 8) };
        char status = 0;
        change.new_mode = (uint32_t)strtoul(rest, &rest, 8);
        sscanf(rest, " %64s %64s %c", change.old_id, change.new_id, &status);
        change.old_path = work_git_next(&list->text, &at);
        change.path = status == 'R' ? work_git_next(&list->text, &at) : change.old_path;
        if (!change.path)
            return error_message(error, EBADMSG, "cannot understand git diff-tree");
        if (!(list->count & (list->count - 1)))
            list->items = memory_resize(list->items, list->count * 2 + 1, sizeof change);
        list->items[list->count++] = change;
    }
    return result;
}

void tree_changes_release(struct tree_changes *list)
{
    free(list->items);
    buffer_release(&list->text);
    *list = (struct tree_changes){ 0 };
}

struct change_reader {
    const struct work_git *git;
    const struct worktree_snapshot *snapshot;
    const struct work_view *view;
    struct policy *policy; /* as a run in the checkout would have it */
    struct approved_versions *approved;
    struct hash_table heads; /* folders that have a file named HEAD after the merge */
    size_t patch_bytes;
};

static void change_reader_release(struct change_reader *reader)
{
    policy_release(&reader->policy);
    approved_free(reader->approved);
    hash_table_release(&reader->heads, NULL);
}

static int load_policy(struct change_reader *reader, struct audit *audit,
                       const struct audit_run *run, struct error *error)
{
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    int result = manage_rules_open(audit, reader->git->checkout, &manager, error);
    if (result == 0 && run)
        rule_history_add_run_options(run, &manager.sources);
    if (result == 0)
        result = rulebook_open(&manager.sources, audit, &rulebook, NULL, error);
    return result ?: rulebook_policy(rulebook, audit, 0, &reader->policy, NULL, error);
}

static int find_heads(struct change_reader *reader, struct error *error)
{
    AUTO_BUFFER struct buffer paths = { 0 };
    int result = WORK_GIT(reader->git, (0, .output = &paths), error, "ls-tree", "-r", "-z",
                          "--name-only", reader->snapshot->after);
    size_t at = 0;
    for (const char *path; (path = work_git_next(&paths, &at));)
        if (strcasecmp(path_name(path), "HEAD") == 0)
            hash_table_put(&reader->heads, path, strlen(path) - strlen("HEAD"), reader);
    return result;
}

/* git takes any folder with a HEAD for a repository, and obeys the config and hooks beside it. */
static bool is_in_git_folder(const struct change_reader *reader, const char *path)
{
    static const char *const obeyed[] = { "HEAD", "config", "commondir", "hooks" };
    for (const char *name = path; name; name = strchr(name, '/'), name += name != NULL)
        for (size_t i = 0; i < COUNT_OF(obeyed); i++)
            if (path_within(name, obeyed[i]) &&
                hash_table_get(&reader->heads, path, (size_t)(name - path)))
                return true;
    return false;
}

static struct decision decide_write(const struct change_reader *reader, const char *path,
                                    uint32_t mode)
{
    AUTO_FREE char *target = path_join(reader->git->checkout, path);
    const struct request request = { KIND_WRITE,
                                     S_ISLNK(mode) ? OP_SYMLINK
                                     : mode        ? OP_MODIFY
                                                   : OP_DELETE,
                                     target, .directory = S_ISLNK(mode) };
    return policy_decide(reader->policy, &request);
}

static bool is_guard(struct decision decision)
{
    return decision.rule && decision.verdict != VERDICT_ALLOW;
}

static int open_blob(const struct work_git *git, uint32_t mode, const char *id)
{
    if (!mode || mode == MODE_SUBMODULE)
        return -ENOENT;
    struct error ignored;
    AUTO_FD int fd = memfd_create("blob", MFD_CLOEXEC);
    int result =
        fd < 0 ? -errno : WORK_GIT(git, (0, .output_fd = fd), &ignored, "cat-file", "blob", id);
    return result < 0 ? result : lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_take(&fd);
}

static bool is_approved(const struct change_reader *reader, const struct tree_change *change)
{
    AUTO_FD int fd = open_blob(reader->git, change->new_mode, change->new_id);
    AUTO_BUFFER struct buffer content = { 0 };
    const struct known_version version = { change->path, &content, S_ISLNK(change->new_mode),
                                           change->new_mode & S_IXUSR };
    return fd >= 0 && io_read_all(fd, MAX_GUARDED_BYTES, &content) == 0 &&
           approved_has(reader->approved, change->path, &version);
}

/* A run can commit a version that it never wrote to the file, so that no guard saw it. As in a run,
 * a shipped guard lets an approved version pass, and the removal of a file that git has. */
static bool needs_consent(const struct change_reader *reader, const struct tree_change *change)
{
    if (change->old_path != change->path || !change->new_mode) {
        struct decision removal = decide_write(reader, change->old_path, 0);
        if (is_guard(removal) && (!removal.by_content || removal.always_asks))
            return true;
    }
    struct decision write = decide_write(reader, change->path, change->new_mode);
    if (!change->new_mode || !(is_guard(write) || is_in_git_folder(reader, change->path)))
        return false;
    return (is_guard(write) && (!write.by_content || write.always_asks)) ||
           !is_approved(reader, change);
}

static int make_patch(struct change_reader *reader, const struct tree_change *change,
                      struct work_file *file, struct error *error)
{
    AUTO_FD int old = open_blob(reader->git, change->old_mode, change->old_id);
    AUTO_FD int new = open_blob(reader->git, change->new_mode, change->new_id);
    struct patch patch = { reader->git->record->path,
                           .shows_credentials = reader->view->credentials };
    int result = patch_add(&patch, &(struct patch_side){ change->old_path, change->old_mode, old },
                           &(struct patch_side){ change->path, change->new_mode, new }, error);
    if (change->new_mode == MODE_SUBMODULE)
        buffer_add_format(&patch.text, "# A submodule is now at %s\n", change->new_id);
    reader->patch_bytes += patch.text.length;
    file->patch = buffer_take(&patch.text);
    return result;
}

static const char *name_change(const struct tree_change *change)
{
    if (!change->old_mode || !change->new_mode)
        return change->new_mode ? "added" : "deleted";
    if (change->path != change->old_path)
        return "renamed";
    return text_equal(change->old_id, change->new_id) ? "mode" : "modified";
}

static int add_file(struct change_reader *reader, const struct tree_change *change,
                    struct work_changes *changes, struct error *error)
{
    struct work_file *file = work_changes_add(changes);
    *file = (struct work_file){
        .path = string_copy(change->path),
        .from = change->path == change->old_path ? NULL : string_copy(change->old_path),
        .change = name_change(change),
        .added = change->added,
        .removed = change->removed,
    };
    if (!reader->policy)
        return 0;
    file->guarded = needs_consent(reader, change);
    file->runs_later = runs_later_class(change->path) ?: runs_later_class(change->old_path);
    if (change->new_mode == MODE_SUBMODULE)
        file->runs_later = "dependencies";
    else if (!file->runs_later &&
             (file->guarded || is_guard(decide_write(reader, file->path, S_IFREG))))
        file->runs_later = "settings";
    else if (!file->runs_later && change->new_mode & S_IXUSR)
        file->runs_later = "program";
    bool wanted = file->guarded || reader->patch_bytes < reader->view->patch_bytes;
    return wanted ? make_patch(reader, change, file, error) : 0;
}

int worktree_changes_in_commits(const struct work_git *git,
                                const struct worktree_snapshot *snapshot, struct string_list *paths,
                                struct error *error)
{
    AUTO_BUFFER struct buffer listed = { 0 };
    struct hash_table seen = { 0 };
    int result = WORK_GIT(git, (0, .output = &listed), error, "log", "--format=", "-z", "-c",
                          "--name-only", "--no-renames", snapshot->tip, "--not", snapshot->head);
    size_t at = 0;
    for (const char *path; (path = work_git_next(&listed, &at));)
        if (*path && !hash_table_put(&seen, path, strlen(path), &seen))
            string_list_add(paths, path);
    hash_table_release(&seen, NULL);
    return result;
}

/* A commit can change a guarded file that the result leaves alone. A later checkout, reset or
 * bisect would still put that version in place. */
static int add_guarded_in_history(const struct change_reader *reader, struct work_changes *changes,
                                  struct error *error)
{
    const struct worktree_snapshot *snapshot = reader->snapshot;
    AUTO_STRINGS struct string_list paths = { 0 };
    int result = worktree_changes_in_commits(reader->git, snapshot, &paths, error);
    for (size_t i = 0; i < paths.count && result == 0; i++) {
        const char *path = paths.items[i];
        bool hidden = is_guard(decide_write(reader, path, S_IFREG));
        for (const struct work_file *file = changes->files;
             hidden && file < changes->files + changes->count; file++)
            hidden = !text_equal(file->path, path) && !text_equal(file->from, path);
        if (!hidden)
            continue;
        struct buffer patch = { 0 };
        result = WORK_GIT(reader->git, (0, .output = &patch), error, "--literal-pathspecs", "log",
                          "-c", "-p", "--full-history", "--format=# In commit %h", snapshot->tip,
                          "--not", snapshot->head, "--", path);
        *work_changes_add(changes) =
            (struct work_file){ string_copy(path), .change = "history",
                                .runs_later = runs_later_class(path) ?: "settings", .guarded = true,
                                .patch = buffer_take(&patch) };
    }
    return result;
}

static int list_commits(const struct work_git *git, const struct worktree_snapshot *snapshot,
                        struct work_changes *changes, struct error *error)
{
    AUTO_BUFFER struct buffer listed = { 0 };
    int result = WORK_GIT(git, (0, .output = &listed), error, "log", "-z", "--reverse",
                          "--topo-order", "--format=%h %s", snapshot->tip, "--not", snapshot->head);
    string_list_add_block(&changes->commits, buffer_text(&listed), listed.length);
    return result;
}

static void describe_snapshot(const struct work_git *git, const struct worktree_snapshot *snapshot,
                              struct work_changes *changes)
{
    const char *target = snapshot->target;
    changes->id = string_copy(snapshot->id);
    changes->into = string_copy(target ? target + strlen("refs/heads/") : "a detached HEAD");
    changes->uncommitted = snapshot->uncommitted;
    string_list_add_all(&changes->conflicts, &snapshot->conflicts);
    if (snapshot->unresolved)
        string_list_add(&changes->remarks, "the run stopped in a merge or rebase with conflicts");
    if (git->run_attributes)
        string_list_add(&changes->remarks,
                        "the repository's info/attributes changed during the run, so the filters "
                        "that it names are not run");
    for (size_t i = 0; i < snapshot->left_out.count; i++)
        string_list_give(
            &changes->remarks,
            string_format("%s, so a merge leaves it in the worktree", snapshot->left_out.items[i]));
    if (git->record->stage != WORKTREE_WAITING)
        string_list_add(&changes->remarks, "a merge was interrupted, and another will finish it");
    for (size_t i = 0; i < git->record->elsewhere.count; i++)
        string_list_give(&changes->remarks, string_format("outside its worktree, the run %s",
                                                          git->record->elsewhere.items[i]));
}

int worktree_changes_describe(struct audit *audit, const struct audit_run *run,
                              const struct work_git *git, struct worktree_snapshot *snapshot,
                              const struct work_view *view, struct work_changes *changes,
                              struct error *error)
{
    AUTO_TREE_CHANGES struct tree_changes list = { 0 };
    AUTO(change_reader_release) struct change_reader reader = { git, snapshot, .view = view };
    reader.approved = approved_new(git->record->project);
    int result = tree_changes_read(git, snapshot->before, snapshot->after, &list, error)
                     ?: list_commits(git, snapshot, changes, error);
    if (result == 0 && !view->totals_only)
        result = load_policy(&reader, audit, run, error) ?: find_heads(&reader, error);
    TREE_CHANGES_EACH (change, &list) {
        result = result ?: add_file(&reader, change, changes, error);
        AUTO_FREE char *marker = string_format("%s/%s/.git", git->record->path, change->path);
        if (change->new_mode == MODE_SUBMODULE && nofollow_stat_path(marker).mode)
            worktree_snapshot_leave_out(snapshot, change->path, SUBMODULE_HAS_COMMITS);
    }
    describe_snapshot(git, snapshot, changes);
    return result == 0 && reader.policy ? add_guarded_in_history(&reader, changes, error) : result;
}
