#include "tui/work/checkout_update.h"

#include "audit/undo/nofollow_fs.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

#define STAGED "staged"

/* A file has this name until it is whole. The name is fixed, so a second try removes a leftover. */
#define TEMPORARY ".gatehouse-merge"

enum { MAX_NAMED = 5 };

struct checkout_check {
    const struct work_git *git;
    struct hash_table changed; /* from each new or old path to its change */
    bool resuming;
    struct buffer named; /* the first few paths that are at fault */
    size_t count;
};

static void checkout_check_release(struct checkout_check *check)
{
    hash_table_release(&check->changed, NULL);
    buffer_release(&check->named);
}

static void add_obstacle(struct checkout_check *check, const char *path)
{
    if (check->count++ < MAX_NAMED)
        buffer_add_format(&check->named, "%s%s", check->named.length ? ", " : "", path);
    else if (check->count == MAX_NAMED + 1)
        buffer_add_text(&check->named, " and more");
}

static const struct tree_change *change_at(const struct checkout_check *check, const char *path)
{
    return hash_table_get(&check->changed, path, strlen(path));
}

static bool is_removed(const struct checkout_check *check, const char *path)
{
    const struct tree_change *change = change_at(check, path);
    return change && (!change->new_mode || !text_equal(change->path, path));
}

static int pin_staged(const struct work_git *git, const char *path, struct file_stat *info)
{
    AUTO_FREE char *staged = string_format("%s/" STAGED "/%s", git->record->folder, path);
    return nofollow_pin(staged, info);
}

static bool have_same_content(int a, int b, bool symlinks)
{
    AUTO_FREE char *first = symlinks ? nofollow_link_text(a) : NULL;
    AUTO_FREE char *second = symlinks ? nofollow_link_text(b) : NULL;
    AUTO_FD int one = symlinks ? -1 : nofollow_reopen(a, O_RDONLY);
    AUTO_FD int other = symlinks ? -1 : nofollow_reopen(b, O_RDONLY);
    return symlinks ? text_equal(first, second) : nofollow_same_content(one, other);
}

/* Whether an interrupted merge has already done its work at that path. */
static bool is_done(const struct checkout_check *check, const char *path)
{
    const struct tree_change *change = change_at(check, path);
    if (!check->resuming || !change)
        return check->resuming && text_equal(path_name(path), TEMPORARY);
    struct file_stat now, wanted;
    AUTO_FREE char *full = path_join(check->git->checkout, path);
    AUTO_FD int present = nofollow_pin(full, &now);
    AUTO_FD int staged = pin_staged(check->git, path, &wanted);
    if (!now.mode || S_ISDIR(now.mode))
        return is_removed(check, path) || change->new_mode == MODE_SUBMODULE ||
               change->old_mode == MODE_SUBMODULE;
    return (now.mode & S_IFMT) == (wanted.mode & S_IFMT) &&
           have_same_content(present, staged, S_ISLNK(now.mode));
}

static int check_state(const struct work_git *git, struct error *error)
{
    static const char *const signs[] = { "MERGE_HEAD",   "CHERRY_PICK_HEAD", "REVERT_HEAD",
                                         "rebase-apply", "rebase-merge",     "index.lock" };
    AUTO_FREE char *git_dir = NULL;
    int result =
        WORK_GIT(git, (GIT_CHECKOUT, .line = &git_dir), error, "rev-parse", "--absolute-git-dir");
    for (size_t i = 0; result == 0 && i < COUNT_OF(signs); i++) {
        AUTO_FREE char *path = path_join(git_dir, signs[i]);
        if (access(path, F_OK) == 0)
            result = error_message(error, EBUSY,
                                   "another git command is not finished in %s (%s exists); finish "
                                   "or abort it, and merge again",
                                   git->checkout, path);
    }
    return result;
}

/* `git status` hides a change to a file that is marked assume-unchanged or skip-worktree, so such a
 * file counts as changed if the merge would replace it. */
static int find_uncommitted(struct checkout_check *check, struct error *error)
{
    const struct work_git *git = check->git;
    AUTO_BUFFER struct buffer status = { 0 }, tracked = { 0 };
    bool interrupted = git->record->stage == WORKTREE_MERGING;
    int result =
        WORK_GIT(git, (GIT_CHECKOUT | (interrupted ? GIT_NO_FILTERS : 0), .output = &status), error,
                 "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no",
                 "--ignore-submodules=all");
    if (result == 0)
        result = WORK_GIT(git, (GIT_CHECKOUT, .output = &tracked), error, "ls-files", "-z", "-v");
    size_t at = 0;
    for (const char *entry; (entry = work_git_next(&status, &at));)
        if (!is_done(check, entry + strlen("XY ")))
            add_obstacle(check, entry + strlen("XY "));
    at = 0;
    for (const char *entry; (entry = work_git_next(&tracked, &at));) {
        const char *path = entry + strlen("H ");
        if (*entry == 'H' || !change_at(check, path) || is_done(check, path))
            continue;
        AUTO_FREE char *full = path_join(git->checkout, path);
        if (nofollow_stat_path(full).mode)
            add_obstacle(check, path);
    }
    return result;
}

static int add_obstacle_unless_removed(const char *full, const struct file_stat *info, void *data)
{
    struct checkout_check *check = data;
    const char *path = full + strlen(check->git->checkout) + 1;
    if (!S_ISDIR(info->mode) && !is_removed(check, path) && !is_done(check, path))
        add_obstacle(check, path);
    return 0;
}

/* Untracked and ignored files are the person's, and git could not bring them back. */
static void find_in_the_way(struct checkout_check *check, const struct tree_change *change)
{
    AUTO_FREE char *full = path_join(check->git->checkout, change->path);
    struct file_stat info = nofollow_stat_path(full);
    bool is_new = !change->old_mode || change->path != change->old_path;
    if (S_ISDIR(info.mode) && change->new_mode != MODE_SUBMODULE)
        nofollow_walk(full, add_obstacle_unless_removed, check);
    else if (info.mode && is_new)
        add_obstacle_unless_removed(full, &info, check);
    while (!info.mode && strlen(full) > strlen(check->git->checkout)) {
        *strrchr(full, '/') = '\0';
        info = nofollow_stat_path(full);
        if (info.mode)
            add_obstacle_unless_removed(full, &info, check);
    }
}

static bool can_write_beside(const struct work_git *git, const char *path)
{
    AUTO_FREE char *folder = path_join(git->checkout, path);
    do
        *strrchr(folder, '/') = '\0';
    while (strlen(folder) > strlen(git->checkout) && !S_ISDIR(nofollow_stat_path(folder).mode));
    return access(folder, W_OK | X_OK) == 0;
}

int checkout_update_check(const struct work_git *git, const struct tree_changes *changes,
                          bool resuming, struct error *error)
{
    AUTO(checkout_check_release) struct checkout_check check = { git, .resuming = resuming };
    TREE_CHANGES_EACH (change, changes) {
        hash_table_put(&check.changed, change->old_path, strlen(change->old_path), (void *)change);
        hash_table_put(&check.changed, change->path, strlen(change->path), (void *)change);
    }
    int result = check_state(git, error) ?: find_uncommitted(&check, error);
    if (result == 0 && check.count)
        return error_message(
            error, EBUSY, "%s has uncommitted changes (%s); commit or stash them, and merge again",
            git->checkout, check.named.data);
    TREE_CHANGES_EACH (change, changes) {
        if (change->new_mode)
            find_in_the_way(&check, change);
        if (result == 0 &&
            !(can_write_beside(git, change->path) && can_write_beside(git, change->old_path)))
            result =
                error_errno(error, EACCES, "cannot write %s in %s", change->path, git->checkout);
    }
    if (result == 0 && check.count)
        return error_message(error, EEXIST,
                             "it would overwrite untracked or ignored files in %s (%s); move them "
                             "away, and merge again",
                             git->checkout, check.named.data);
    return result;
}

static void add_entry(struct buffer *entries, uint32_t mode, const char *id, const char *path)
{
    buffer_add_format(entries, "%o %s\t%s%c", mode, id, path, '\0');
}

static int stage_entries(const struct work_git *git, unsigned flags, const char *index,
                         const struct buffer *entries, struct error *error)
{
    AUTO_FREE char *prefix = string_format("--prefix=%s/" STAGED "/", git->record->folder);
    if (!entries->length)
        return 0;
    return WORK_GIT(git, (0, .index = index, .input = entries), error, "update-index", "-z",
                    "--index-info")
               ?: WORK_GIT(git, (flags, .index = index), error, "checkout-index", "-a", prefix);
}

void checkout_update_discard(const struct worktree_record *record)
{
    AUTO_FREE char *staged = path_join(record->folder, STAGED);
    io_remove_tree(AT_FDCWD, staged);
}

/* git looks in the index for a .gitattributes that the checkout lacks, so those are staged apart.
 */
int checkout_update_stage(const struct work_git *git, const struct tree_changes *changes,
                          struct error *error)
{
    AUTO_BUFFER struct buffer files = { 0 }, attributes = { 0 };
    checkout_update_discard(git->record);
    TREE_CHANGES_EACH (change, changes) {
        bool apart = strcasecmp(path_name(change->path), ".gitattributes") == 0;
        if (change->new_mode && change->new_mode != MODE_SUBMODULE)
            add_entry(apart ? &attributes : &files, change->new_mode, change->new_id, change->path);
    }
    int result = stage_entries(git, GIT_CHECKOUT | GIT_OUR_OBJECTS, "files", &files, error)
                     ?: stage_entries(git, 0, "attributes", &attributes, error);
    TREE_CHANGES_EACH (change, changes) {
        bool is_file = change->new_mode && change->new_mode != MODE_SUBMODULE;
        AUTO_FD int staged = is_file ? pin_staged(git, change->path, NULL) : -1;
        if (result == 0 && is_file && staged < 0)
            result = error_message(error, EINVAL, "git will not check out %s", change->path);
    }
    return result;
}

/* Pins the folder that holds a path, following no symlink. */
static int pin_parent(const char *checkout, const char *path, bool create)
{
    AUTO_FREE char *names = string_copy(path);
    AUTO_FD int folder = nofollow_pin(checkout, NULL);
    for (char *rest = names, *name = strsep(&rest, "/"); rest; name = strsep(&rest, "/")) {
        if (create && mkdirat(folder, name, ACCESSPERMS) < 0 && errno != EEXIST)
            return -errno;
        AUTO_FD int parent = folder;
        folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0)
            return -errno;
    }
    return fd_take(&folder);
}

/* With the folders that it leaves empty. A folder that holds anything stays, as a submodule's does.
 */
static int remove_file(const char *checkout, const char *path)
{
    AUTO_FREE char *rest = string_copy(path);
    AUTO_FD int parent = pin_parent(checkout, path, false);
    int result = parent < 0 ? parent : unlinkat(parent, path_name(path), 0) < 0 ? -errno : 0;
    for (char *slash = rest + strlen(rest); slash; slash = strrchr(rest, '/')) {
        *slash = '\0';
        AUTO_FD int holder = pin_parent(checkout, rest, false);
        if (holder >= 0 && unlinkat(holder, path_name(rest), AT_REMOVEDIR) < 0 && errno != ENOENT)
            break;
    }
    return result == -ENOENT || result == -ENOTDIR || result == -EISDIR ? 0 : result;
}

static int write_temporary(int parent, int staged, const struct file_stat *info)
{
    unlinkat(parent, TEMPORARY, 0);
    if (S_ISLNK(info->mode)) {
        AUTO_FREE char *target = nofollow_link_text(staged);
        return !target || symlinkat(target, parent, TEMPORARY) < 0 ? -errno : 0;
    }
    AUTO_FD int from = nofollow_reopen(staged, O_RDONLY);
    AUTO_FD int to = openat(parent, TEMPORARY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            info->mode & S_IXUSR ? ACCESSPERMS : DEFFILEMODE);
    return from < 0 ? from : to < 0 ? -errno : nofollow_copy(from, to);
}

static int place_file(const struct work_git *git, const struct tree_change *change)
{
    const char *name = path_name(change->path);
    AUTO_FD int parent = pin_parent(git->checkout, change->path, true);
    if (parent < 0)
        return parent;
    if (change->new_mode == MODE_SUBMODULE) {
        unlinkat(parent, name, 0);
        return mkdirat(parent, name, ACCESSPERMS) < 0 && errno != EEXIST ? -errno : 0;
    }
    struct file_stat info, present;
    AUTO_FD int staged = pin_staged(git, change->path, &info);
    int result = staged < 0 ? staged : write_temporary(parent, staged, &info);
    /* The check has seen that such a folder holds nothing but empty ones by now. */
    if (result == 0 && nofollow_stat(parent, name, &present) == 0 && S_ISDIR(present.mode))
        result = io_remove_tree(parent, name);
    if (result == 0 && renameat(parent, TEMPORARY, parent, name) < 0)
        result = -errno;
    if (result < 0)
        unlinkat(parent, TEMPORARY, 0);
    return result;
}

int checkout_update_apply(const struct work_git *git, const struct tree_changes *changes,
                          struct error *error)
{
    const unsigned flags = GIT_CHECKOUT | GIT_NO_FILTERS | GIT_TO_THE_END;
    AUTO_BUFFER struct buffer entries = { 0 };
    TREE_CHANGES_EACH (change, changes) {
        if (change->new_mode && change->path == change->old_path)
            continue;
        int result = remove_file(git->checkout, change->old_path);
        if (result < 0)
            return error_errno(error, result, "cannot remove %s", change->old_path);
        add_entry(&entries, 0, change->old_id, change->old_path);
    }
    TREE_CHANGES_EACH (change, changes) {
        int result = change->new_mode ? place_file(git, change) : 0;
        if (result < 0)
            return error_errno(error, result, "cannot write %s", change->path);
        if (change->new_mode)
            add_entry(&entries, change->new_mode, change->new_id, change->path);
    }
    int status;
    return WORK_GIT(git, (flags, .input = &entries), error, "update-index", "-z", "--index-info")
               ?: WORK_GIT(git, (flags, .status = &status), error, "update-index", "-q",
                           "--ignore-submodules", "--refresh");
}
