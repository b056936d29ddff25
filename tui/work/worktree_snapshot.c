/* The run's index is read as data, from a copy: it tells which files are tracked though ignored,
 * which a sparse checkout leaves out, and which have not changed. A forged one can change what the
 * snapshot holds, but the snapshot is both what is shown and what is merged. */
#include "tui/work/worktree_snapshot.h"

#include "audit/undo/nofollow_fs.h"
#include "policies/content/masked.h"
#include "share/base/digest.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/project.h"
#include "tui/work/submodule_commits.h"
#include "tui/work/worktree_attributes.h"

#include <fcntl.h>

enum { MAX_READ_BYTES = 16 << 20, ID_DIGITS = 20 };

#define NEW_INDEX "new-index"
#define MERGE_INDEX "merge-index"

struct tree_builder {
    const struct work_git *git;
    struct worktree_snapshot *snapshot;
    struct buffer entries;       /* for `git update-index -z --index-info` */
    struct hash_table tracked;   /* from each path to `ordinary` or `submodule` */
    struct hash_table converted; /* paths that the person's attributes convert */
    struct string_list plain;    /* "MODE PATH" of the files that are stored as they are */
    char *null_id;
};

static void tree_builder_release(struct tree_builder *builder)
{
    buffer_release(&builder->entries);
    hash_table_release(&builder->tracked, NULL);
    hash_table_release(&builder->converted, NULL);
    string_list_release(&builder->plain);
    free(builder->null_id);
}

static const char ordinary[] = "file", submodule[] = "submodule";

static const char *tracked_as(const struct tree_builder *builder, const char *path)
{
    return hash_table_get(&builder->tracked, path, strlen(path));
}

static void add_entry(struct tree_builder *builder, const char *mode, const char *id,
                      const char *path)
{
    buffer_add_format(&builder->entries, "%.6s %s\t%s%c", mode, id, path, '\0');
}

void worktree_snapshot_leave_out(struct worktree_snapshot *snapshot, const char *path,
                                 const char *why)
{
    AUTO_FREE char *sentence = string_format("%s %s", path, why);
    if (!string_list_contains(&snapshot->left_out, sentence))
        string_list_add(&snapshot->left_out, sentence);
}

static void leave_out(struct tree_builder *builder, const char *path, const char *why)
{
    worktree_snapshot_leave_out(builder->snapshot, path, why);
}

int worktree_snapshot_take_index(const struct work_git *git, const char *git_dir)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    nofollow_children(git_dir, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (text_starts(path_name(paths.items[i]), "sharedindex."))
            work_git_take_file(git, paths.items[i], path_name(paths.items[i]));
    AUTO_FREE char *index = path_join(git_dir, "index");
    return work_git_take_file(git, index, RUN_INDEX);
}

/* Against RUN_INDEX. A nested repository is listed as its folder, with a slash. */
static int list_differing(const struct work_git *git, const char *tree, struct buffer *paths,
                          struct error *error)
{
    return WORK_GIT(git, (GIT_TIME_LIMIT, .tree = tree, .index = RUN_INDEX, .output = paths), error,
                    "ls-files", "-z", "--deduplicate", "--modified", "--others",
                    "--exclude-standard");
}

/* Against RUN_INDEX, in the worktree or in a submodule. */
static int list_ignored(struct tree_builder *builder, const char *folder, struct error *error)
{
    AUTO_BUFFER struct buffer paths = { 0 };
    AUTO_FREE char *tree = path_clean(builder->git->record->path, folder);
    int result = WORK_GIT(
        builder->git, (GIT_TIME_LIMIT, .tree = tree, .index = RUN_INDEX, .output = &paths), error,
        "ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard");
    size_t at = 0;
    for (const char *path; (path = work_git_next(&paths, &at));)
        string_list_give(&builder->snapshot->ignored,
                         string_format("%s%s%s", folder, *folder ? "/" : "", path));
    return result;
}

/* Each is "MODE ID STAGE\tPATH". */
static int read_tracked(struct tree_builder *builder, struct error *error)
{
    const struct work_git *git = builder->git;
    AUTO_BUFFER struct buffer listed = { 0 };
    int result = 0;
    if (worktree_snapshot_take_index(git, git->record->git_dir) < 0)
        result = WORK_GIT(git, (0, .index = RUN_INDEX), error, "read-tree", builder->snapshot->tip);
    if (result == 0)
        result = WORK_GIT(git, (0, .index = RUN_INDEX, .output = &listed), error, "ls-files", "-z",
                          "-s");
    size_t at = 0;
    for (const char *entry; result == 0 && (entry = work_git_next(&listed, &at));) {
        const char *path = strchr(entry, '\t') + 1;
        if (worktree_record_is_copy(git->record, path))
            continue;
        hash_table_put(&builder->tracked, path, strlen(path),
                       (void *)(text_starts(entry, "160000") ? submodule : ordinary));
        if (path[-2] == '0')
            buffer_add(&builder->entries, entry, strlen(entry) + 1);
        else
            builder->snapshot->unresolved = true;
    }
    return result;
}

static int find_converted(struct tree_builder *builder, const struct buffer *paths,
                          struct error *error)
{
    AUTO_BUFFER struct buffer listed = { 0 };
    int result =
        WORK_GIT(builder->git, (GIT_CHECKOUT | GIT_OUR_OBJECTS, .input = paths, .output = &listed),
                 error, "check-attr", "-z", "--stdin", "filter", "ident", "working-tree-encoding");
    size_t at = 0;
    for (const char *path; result == 0 && (path = work_git_next(&listed, &at));) {
        work_git_next(&listed, &at);
        if (!text_equal(work_git_next(&listed, &at), "unspecified"))
            hash_table_put(&builder->converted, path, strlen(path), builder);
    }
    return result;
}

static bool has_placeholder(const struct buffer *content)
{
    AUTO_BUFFER struct buffer found = { 0 };
    masked_add_placeholders(&found, content, &(struct buffer){ 0 });
    return found.length;
}

static int add_symlink(struct tree_builder *builder, int pinned, const char *path,
                       struct error *error)
{
    AUTO_FREE char *target = nofollow_link_text(pinned);
    AUTO_FREE char *id = NULL;
    const struct buffer text = { target, .length = strlen(target ?: "") };
    int result = WORK_GIT(builder->git, (0, .input = &text, .line = &id), error, "hash-object",
                          "-w", "--no-filters", "--stdin");
    if (result == 0)
        add_entry(builder, "120000", id, path);
    return result;
}

/* Line endings and filters, such as Git LFS, follow the attributes in the person's checkout, and a
 * filter runs there. It gets the file as its input, as in any `git add`. */
static int add_regular(struct tree_builder *builder, int pinned, const struct file_stat *info,
                       const char *path, struct error *error)
{
    AUTO_FD int fd = open(fd_path(pinned).text, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer content = { 0 };
    if (fd < 0) {
        leave_out(builder, path, "cannot be read");
        return 0;
    }
    io_read_all(fd, MAX_READ_BYTES, &content);
    if (!tracked_as(builder, path) && has_placeholder(&content)) {
        leave_out(builder, path, "has placeholders for masked credentials");
        return 0;
    }
    const char *mode = info->mode & S_IXUSR ? "100755" : "100644";
    if (!strchr(buffer_text(&content), '\r') &&
        !hash_table_get(&builder->converted, path, strlen(path))) {
        string_list_give(&builder->plain, string_format("%s %s", mode, path));
        return 0;
    }
    AUTO_FREE char *id = NULL;
    lseek(fd, 0, SEEK_SET);
    int result =
        WORK_GIT(builder->git, (GIT_CHECKOUT | GIT_OUR_OBJECTS, .input_fd = fd, .line = &id), error,
                 "hash-object", "-w", "--stdin", "--path", path);
    if (result == 0)
        add_entry(builder, mode, id, path);
    return result;
}

static int add_path(struct tree_builder *builder, const char *path, struct error *error)
{
    const struct worktree_record *record = builder->git->record;
    if (worktree_record_is_copy(record, path))
        return 0;
    struct file_stat info = { 0 };
    AUTO_FREE char *full = path_clean(record->path, path);
    AUTO_FD int pinned = path_within(full, record->path) ? nofollow_pin(full, &info) : -ENOENT;
    if (text_ends(path, "/"))
        leave_out(builder, path, "is a repository of its own");
    else if (tracked_as(builder, path) == submodule && S_ISDIR(info.mode))
        leave_out(builder, path, SUBMODULE_HAS_COMMITS);
    else if (S_ISLNK(info.mode))
        return add_symlink(builder, pinned, path, error);
    else if (S_ISREG(info.mode))
        return add_regular(builder, pinned, &info, path, error);
    else if (pinned >= 0 || pinned == -ENOENT || pinned == -ENOTDIR || pinned == -ELOOP)
        add_entry(builder, "0", builder->null_id, path);
    else
        leave_out(builder, path, "cannot be read");
    return 0;
}

static int add_plain_files(struct tree_builder *builder, struct error *error)
{
    AUTO_BUFFER struct buffer names = { 0 }, ids = { 0 };
    for (size_t i = 0; i < builder->plain.count; i++) {
        AUTO_FREE char *full =
            path_join(builder->git->record->path, strchr(builder->plain.items[i], ' ') + 1);
        /* Quoted as in C, since a name may hold a newline. */
        buffer_add_byte(&names, '"');
        for (const char *at = full; *at; at++)
            buffer_add_format(&names, strchr("\"\\\n\r", *at) ? "\\%03o" : "%c", *at);
        buffer_add_text(&names, "\"\n");
    }
    int result = WORK_GIT(builder->git, (0, .input = &names, .output = &ids), error, "hash-object",
                          "-w", "--no-filters", "--stdin-paths");
    char *rest = ids.data;
    for (size_t i = 0; result == 0 && rest && i < builder->plain.count; i++) {
        const char *file = builder->plain.items[i];
        add_entry(builder, file, strsep(&rest, "\n"), strchr(file, ' ') + 1);
    }
    return result;
}

/* A submodule's own git folder is as hostile as the worktree's, so only its index is read. */
static void check_submodule(struct tree_builder *builder, const char *path)
{
    const struct work_git *git = builder->git;
    struct error ignored;
    AUTO_FREE char *folder = path_clean(git->record->path, path);
    AUTO_STRINGS struct string_list children = { 0 };
    AUTO_BUFFER struct buffer differing = { 0 };
    nofollow_children(folder, &children);
    if (!children.count || !path_within(folder, git->record->path))
        return;
    AUTO_FREE char *git_dir =
        project_read_pointer(folder, ".git", "gitdir: ") ?: path_join(folder, ".git");
    if (path_within(git_dir, folder) && S_ISDIR(nofollow_stat_path(git_dir).mode))
        return leave_out(builder, path, "is a repository of its own");
    if (worktree_snapshot_take_index(git, git_dir) < 0 ||
        list_differing(git, folder, &differing, &ignored) < 0 || differing.length ||
        list_ignored(builder, path, &ignored) < 0)
        leave_out(builder, path, "is a submodule with uncommitted changes");
}

/* They need not show in the worktree: the run may have committed on a branch and switched back. */
static void leave_out_submodule_commits(struct tree_builder *builder)
{
    AUTO_STRINGS struct string_list names = { 0 };
    submodule_commits_find(builder->git->record->git_dir, &names);
    for (size_t i = 0; i < names.count; i++)
        leave_out(builder, names.items[i], SUBMODULE_HAS_COMMITS);
}

static int take_attributes(const struct tree_builder *builder, const struct buffer *differing,
                           struct error *error)
{
    AUTO_BUFFER struct buffer lines = { 0 };
    for (struct hash_cursor entry = { 0 }; hash_table_next(&builder->tracked, &entry);)
        worktree_attributes_read(builder->git, entry.key, &lines);
    size_t at = 0;
    for (const char *path; (path = work_git_next(differing, &at));)
        if (!tracked_as(builder, path))
            worktree_attributes_read(builder->git, path, &lines);
    return lines.length ? worktree_attributes_apply(builder->git, &lines, error) : 0;
}

static int add_working_files(struct tree_builder *builder, struct error *error)
{
    const char *worktree = builder->git->record->path;
    AUTO_BUFFER struct buffer paths = { 0 };
    if (!nofollow_stat_path(worktree).mode)
        return 0;
    int result = work_git_check_pipes(worktree, error) ?: list_ignored(builder, "", error)
                     ?: list_differing(builder->git, worktree, &paths, error);
    if (result == 0 && strstr(error->message, "could not open directory"))
        leave_out(builder, "a folder", "cannot be read");
    if (result == 0)
        result = take_attributes(builder, &paths, error);
    if (result == 0 && paths.length)
        result = find_converted(builder, &paths, error);
    size_t at = 0;
    for (const char *path; result == 0 && (path = work_git_next(&paths, &at));)
        result = add_path(builder, path, error);
    for (struct hash_cursor entry = { 0 }; hash_table_next(&builder->tracked, &entry);)
        if (entry.value == submodule)
            check_submodule(builder, entry.key);
    leave_out_submodule_commits(builder);
    return result == 0 && builder->plain.count ? add_plain_files(builder, error) : result;
}

/* A new index takes no path that git must not write, such as one with .git or .. in it, and gives a
 * well-formed tree whatever the run's commits hold. */
static int build_tree(const struct work_git *git, struct worktree_snapshot *snapshot,
                      struct error *error)
{
    AUTO(tree_builder_release) struct tree_builder builder = { git, .snapshot = snapshot };
    AUTO_BUFFER struct buffer differing = { 0 };
    builder.null_id = string_format("%0*d", (int)strlen(snapshot->tip), 0);
    int result = read_tracked(&builder, error) ?: add_working_files(&builder, error);
    if (result == 0)
        result = WORK_GIT(git, (0, .index = NEW_INDEX, .input = &builder.entries), error,
                          "update-index", "-z", "--index-info");
    if (result == 0)
        result = WORK_GIT(git, (0, .index = NEW_INDEX, .line = &snapshot->tree), error,
                          "write-tree", "--missing-ok");
    if (result == 0)
        result = WORK_GIT(git, (0, .output = &differing), error, "diff-tree", "-r", "-z", "-M",
                          "--name-only", snapshot->tip, snapshot->tree);
    for (size_t at = 0; work_git_next(&differing, &at);)
        snapshot->uncommitted++;
    return result;
}

/* For a git older than 2.38, which can only merge in a working tree. An empty one will do, since
 * git writes just the files that it merges. The results are those of `git merge-tree`. */
static int merge_in_scratch_tree(const struct work_git *git, const char *head, const char *commit,
                                 struct buffer *merged, int *status, struct error *error)
{
    AUTO_FREE char *tree = path_join(git->folder, "merge-tree");
    AUTO_BUFFER struct buffer bases = { 0 };
    AUTO_STRINGS struct string_list words = { 0 };
    AUTO_FREE char *id = NULL;
    io_make_folders(tree, S_IRWXU);
    int result = WORK_GIT(git, (0, .output = &bases), error, "merge-base", "--all", head, commit)
                     ?: WORK_GIT(git, (0, .index = MERGE_INDEX), error, "read-tree", head);
    if (result < 0)
        return result;
    string_list_add(&words, "merge-recursive");
    for (char *rest = bases.data, *base; (base = strsep(&rest, "\n")) && *base;)
        string_list_add(&words, base);
    string_list_add(&words, "--");
    string_list_add(&words, head);
    string_list_add(&words, commit);
    const struct git_call call = { .tree = tree, .index = MERGE_INDEX, .status = status };
    result = work_git_run(git, call, (const char *const *)words.items, error);
    if (result == 0 && *status == 0)
        result = WORK_GIT(git, (0, .index = MERGE_INDEX, .line = &id), error, "write-tree",
                          "--missing-ok");
    buffer_add_format(merged, "%s%c", id ?: "", '\0');
    return result
               ?: WORK_GIT(git, (0, .index = MERGE_INDEX, .output = merged), error, "diff-index",
                           "-z", "--cached", "--name-only", "--diff-filter=U", head);
}

static int merge_trees(const struct work_git *git, struct worktree_snapshot *snapshot,
                       struct error *error)
{
    AUTO_FREE char *commit = NULL;
    AUTO_BUFFER struct buffer merged = { 0 };
    int status = 0;
    snapshot->before = string_copy(snapshot->head);
    if (work_git_is_ancestor(git, snapshot->head, snapshot->tip)) {
        snapshot->after = string_copy(snapshot->tree);
        return 0;
    }
    int result = WORK_GIT(git, (0, .line = &commit), error, "commit-tree", "-m", "snapshot", "-p",
                          snapshot->tip, snapshot->tree);
    if (result == 0)
        result = WORK_GIT(git, (0, .output = &merged, .status = &status), error, "merge-tree", "-z",
                          "--write-tree", "--name-only", "--no-messages", snapshot->head, commit);
    if (result < 0 && strstr(error->message, "usage: "))
        result = merge_in_scratch_tree(git, snapshot->head, commit, &merged, &status, error);
    if (result < 0 || !merged.length)
        return result ?: -EIO;
    size_t at = 0;
    const char *tree = work_git_next(&merged, &at);
    snapshot->after = string_copy(status == 0 ? tree : snapshot->tree);
    if (status == 0)
        return 0;
    for (const char *path; (path = work_git_next(&merged, &at)) && *path;)
        string_list_add(&snapshot->conflicts, path);
    if (!snapshot->conflicts.count)
        string_list_add(&snapshot->conflicts, "a renamed folder");
    free(TAKE(snapshot->before));
    return WORK_GIT(git, (0, .line = &snapshot->before), error, "merge-base", snapshot->head,
                    commit);
}

char *worktree_snapshot_tip(const struct work_git *git)
{
    AUTO_FREE char *head = string_format("worktrees/%s/HEAD", path_name(git->record->git_dir));
    return work_git_resolve(git, head) ?: work_git_resolve(git, git->record->reference);
}

int worktree_snapshot_find_target(const struct work_git *git, struct worktree_snapshot *snapshot,
                                  struct error *error)
{
    WORK_GIT(git, (GIT_CHECKOUT, .line = &snapshot->target), error, "symbolic-ref", "-q", "HEAD");
    snapshot->head = work_git_resolve(git, "HEAD");
    return snapshot->head ? 0 : error_message(error, EINVAL, "%s is on no commit", git->checkout);
}

int worktree_snapshot_take(const struct work_git *git, struct worktree_snapshot *snapshot,
                           struct error *error)
{
    snapshot->tip = worktree_snapshot_tip(git);
    if (!snapshot->tip)
        return error_message(error, EINVAL, "neither its HEAD nor its branch %s names a commit",
                             worktree_record_branch(git->record));
    int result =
        worktree_snapshot_find_target(git, snapshot, error) ?: build_tree(git, snapshot, error);
    if (result < 0)
        return result;
    AUTO_FREE char *both = string_format("%s %s", snapshot->tip, snapshot->tree);
    snapshot->id = memory_copy(sha256_hex(both, strlen(both)).text, ID_DIGITS);
    return merge_trees(git, snapshot, error);
}

void worktree_snapshot_release(struct worktree_snapshot *snapshot)
{
    char *texts[] = { snapshot->tip,  snapshot->tree,   snapshot->id,   snapshot->target,
                      snapshot->head, snapshot->before, snapshot->after };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    string_list_release(&snapshot->left_out);
    string_list_release(&snapshot->ignored);
    string_list_release(&snapshot->conflicts);
    *snapshot = (struct worktree_snapshot){ 0 };
}
