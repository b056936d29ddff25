#include "tui/work/worktree_ignored.h"

#include "audit/undo/nofollow_fs.h"
#include "audit/undo/path_class.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <fcntl.h>
#include <string.h>

enum { FOUND = -EEXIST, SKIP_FOLDER = 1 };

struct ignored_search {
    const struct worktree_record *record;
    struct path_classifier classifier;
    int64_t started_ms; /* the copies were made before this */
};

static bool can_be_made_again(const struct ignored_search *search, const char *path,
                              const struct file_stat *info)
{
    enum path_class class = path_class_of(&search->classifier, path);
    AUTO_FREE char *tag = path_join(path, "CACHEDIR.TAG");
    return class == PATH_PACKAGES || class == PATH_CACHE ||
           (S_ISDIR(info->mode) && nofollow_stat_path(tag).mode);
}

static int find_worth_keeping(const char *path, const struct file_stat *info, void *data)
{
    const struct ignored_search *search = data;
    if (can_be_made_again(search, path, info))
        return SKIP_FOLDER;
    if (!S_ISREG(info->mode) && !S_ISLNK(info->mode))
        return 0;
    bool is_copy = worktree_record_is_copy(search->record, path + strlen(search->record->path) + 1);
    return is_copy && info->changed_ns / 1000000 <= search->started_ms ? 0 : FOUND;
}

static bool holds_worth_keeping(struct ignored_search *search, const char *path)
{
    struct file_stat info = nofollow_stat_path(path);
    int result = find_worth_keeping(path, &info, search);
    if (result == 0 && S_ISDIR(info.mode))
        result = nofollow_walk(path, find_worth_keeping, search);
    return result < 0;
}

static bool is_within_any(const struct hash_table *paths, const char *path)
{
    for (size_t length = strlen(path); length; length--)
        if ((!path[length] || path[length] == '/') && hash_table_get(paths, path, length))
            return true;
    return false;
}

void worktree_ignored_select(const struct worktree_record *record, const struct audit_run *run,
                             const struct string_list *ignored, struct string_list *selected)
{
    const struct audit_run in_worktree = { .workspace = record->path };
    struct ignored_search search = { record, { &in_worktree, 0 }, run ? run->started_ms : 0 };
    struct hash_table taken = { 0 };
    AUTO_STRINGS struct string_list paths = { 0 };
    string_list_add_all(&paths, ignored);
    string_list_add_all(&paths, &record->copies);
    /* A folder then comes before what is in it. */
    string_list_sort(&paths);
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_FREE char *full = path_clean(record->path, paths.items[i]);
        if (!path_within(full, record->path) || !full[strlen(record->path)])
            continue;
        const char *path = full + strlen(record->path) + 1;
        if (is_within_any(&taken, path) || !holds_worth_keeping(&search, full))
            continue;
        hash_table_put(&taken, path, strlen(path), &taken);
        string_list_add(selected, path);
    }
    hash_table_release(&taken, NULL);
}

char *worktree_ignored_folder(const struct worktree_record *record)
{
    AUTO_FREE char *project = path_parent(record->path);
    AUTO_FREE char *worktrees = path_parent(project);
    return string_format("%s/.ignored/%s", worktrees, path_name(record->folder));
}

/* Renaming needs permission to write the old parent and a folder itself, which a run may have taken
 * away. */
static int move(const char *from, const char *to)
{
    AUTO_FREE char *old_parent = path_parent(from);
    AUTO_FREE char *new_parent = path_parent(to);
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(from, &info);
    AUTO_FD int holder = nofollow_pin(old_parent, NULL);
    if (pinned < 0)
        return pinned == -ENOENT ? 0 : pinned;
    nofollow_grant_owner(holder, S_IRWXU);
    if (S_ISDIR(info.mode))
        nofollow_grant_owner(pinned, S_IRWXU);
    int result = io_make_folders(new_parent, S_IRWXU);
    return result ?: renameat(holder, path_name(from), AT_FDCWD, to) < 0 ? -errno : 0;
}

int worktree_ignored_keep(const struct worktree_record *record, const char *from,
                          struct error *error)
{
    AUTO_FREE char *folder = worktree_ignored_folder(record);
    for (size_t i = 0; i < record->ignored.count; i++) {
        AUTO_FREE char *old = path_join(from, record->ignored.items[i]);
        AUTO_FREE char *new = path_join(folder, record->ignored.items[i]);
        int result = move(old, new);
        if (result < 0)
            return error_errno(error, result, "cannot move %s to %s", old, new);
    }
    return 0;
}
