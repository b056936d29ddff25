#include "supervisor/system/layer_merge.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/system/layer_view.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

enum { READ_AND_SEARCH = S_IRUSR | S_IXUSR };

static struct layer_view open_layer(const char *tree)
{
    return layer_view_open(&(struct string_list){ (char *[]){ (char *)tree, NULL }, 1 }, NULL);
}

static void descend(struct tree_walk *walk, struct layer_view *view)
{
    struct string_list names = { 0 };
    layer_view_list(view, &names);
    tree_walk_descend(walk, &names);
}

/* Overlay's own attributes describe the layer that they are in. */
static void copy_xattrs(int from, int to)
{
    if (flistxattr(from, NULL, 0) <= 0)
        return;
    AUTO_FREE char *names = memory_new(XATTR_LIST_MAX + XATTR_SIZE_MAX);
    char *value = names + XATTR_LIST_MAX;
    ssize_t length = flistxattr(from, names, XATTR_LIST_MAX);
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        ssize_t size =
            text_starts(name, "user.overlay.") ? -1 : fgetxattr(from, name, value, XATTR_SIZE_MAX);
        if (size >= 0)
            fsetxattr(to, name, value, (size_t)size, 0);
    }
}

/* A merged folder has the attributes of its topmost one. They are set last, since the mode may
 * forbid writing. */
static int finish_folder(const struct layer_view *from, int folder)
{
    size_t top = 0;
    struct stat info;
    while (top < from->count && from->trees[top].missed)
        top++;
    if (top == from->count || fstat(from->trees[top].fd, &info) < 0)
        return -EIO;
    copy_xattrs(from->trees[top].fd, folder);
    bool failed = fchmod(folder, info.st_mode & ALLPERMS) < 0 ||
                  futimens(folder, (struct timespec[]){ info.st_atim, info.st_mtim }) < 0;
    return failed ? -errno : 0;
}

/* A whiteout is created, not linked: the kernel links many whiteouts to one inode, which may be at
 * its link limit. If no other layer has the folder, the kernel lists its whiteouts as files, unless
 * an origin attribute marks the folder as copied up. */
static int add_whiteout(int folder, const char *name)
{
    bool failed = mknodat(folder, name, S_IFCHR, 0) < 0 ||
                  fsetxattr(folder, "user.overlay.origin", "", 0, 0) < 0;
    return failed ? -errno : 0;
}

static int merge_entry(struct tree_walk *walk, struct layer_view *from, struct layer_view *to,
                       const char *name)
{
    struct view_entry entry;
    int folder = to->trees[0].fd;
    if (!layer_view_find(from, name, &entry))
        return -EIO;
    if (view_entry_is_whiteout(&entry))
        return add_whiteout(folder, name);
    if (!S_ISDIR(entry.info.st_mode))
        return linkat(entry.folder, name, folder, name, 0) < 0 ? -errno : 0;
    if (mkdirat(folder, name, S_IRWXU) < 0)
        return -errno;
    bool hides = layer_view_enter(from, name);
    layer_view_enter(to, name);
    descend(walk, from);
    return hides && fsetxattr(to->trees[0].fd, OPAQUE_XATTR, "y", 1, 0) < 0 ? -errno : 0;
}

int layer_merge(const struct string_list *layers, const char *into)
{
    AUTO_VIEW struct layer_view from = layer_view_open(layers, NULL);
    AUTO_VIEW struct layer_view to = open_layer(into);
    AUTO_WALK struct tree_walk walk = { 0 };
    int result = 0;
    descend(&walk, &from);
    while (walk.depth && (result = result ?: from.failure ?: to.failure) == 0) {
        const char *name = tree_walk_next(&walk);
        result = name ? merge_entry(&walk, &from, &to, name) : finish_folder(&from, to.trees[0].fd);
        if (!name && walk.depth) {
            layer_view_leave(&from);
            layer_view_leave(&to);
        }
    }
    return result;
}

bool layer_path_is_cache(const char *path)
{
    static const char *const caches[] = {
        "/var/cache",
        "/var/log",
        "/var/tmp",
        "/var/lib/apt/lists",
        "/var/lib/apt/periodic",
        "/var/lib/dpkg/lock",
        "/var/lib/dpkg/lock-frontend",
        "/var/lib/dpkg/triggers/Lock",
        "/lib/apk/db/lock",
        "/root/.cache",
        "/root/.npm",
    };
    /* Although it is in /var/cache, this holds the answers that packages were configured with. */
    if (text_starts(path, "/var/cache/debconf/"))
        return false;
    for (size_t i = 0; i < COUNT_OF(caches); i++)
        if (path_within(path, caches[i]))
            return true;
    size_t length = strnlen(path, PATH_MAX);
    return length < PATH_MAX && (text_ends(path, "/__pycache__") || strstr(path, "/__pycache__/"));
}

int layer_find_overlap(const char *one, const char *other, char **path)
{
    AUTO_VIEW struct layer_view first = open_layer(one);
    AUTO_VIEW struct layer_view second = open_layer(other);
    AUTO_WALK struct tree_walk walk = { 0 };
    *path = NULL;
    descend(&walk, &first);
    while (walk.depth && !*path) {
        const char *name = tree_walk_next(&walk);
        struct view_entry a, b;
        if (!name && walk.depth) {
            layer_view_leave(&first);
            layer_view_leave(&second);
        }
        if (!name || !layer_view_find(&first, name, &a) || !layer_view_find(&second, name, &b) ||
            layer_path_is_cache(walk.path.data))
            continue;
        bool overlaps = !S_ISDIR(a.info.st_mode) || a.info.st_mode != b.info.st_mode;
        if (!overlaps) {
            overlaps = layer_view_enter(&first, name);
            overlaps |= layer_view_enter(&second, name);
            descend(&walk, &first);
        }
        if (overlaps)
            *path = string_format("%.*s", PATH_MAX, walk.path.data);
    }
    return first.failure ?: second.failure;
}

/* Calls visit for each entry of one tree, and for a folder before it goes in. */
static int walk_tree(struct layer_view *view,
                     void (*visit)(const struct view_entry *entry, const char *name, void *data),
                     void *data)
{
    AUTO_WALK struct tree_walk walk = { 0 };
    descend(&walk, view);
    while (walk.depth) {
        const char *name = tree_walk_next(&walk);
        struct view_entry entry;
        if (!name && walk.depth)
            layer_view_leave(view);
        if (!name || !layer_view_find(view, name, &entry))
            continue;
        visit(&entry, name, data);
        if (S_ISDIR(entry.info.st_mode)) {
            layer_view_enter(view, name);
            descend(&walk, view);
        }
    }
    return view->failure;
}

static void open_up(const struct view_entry *entry, const char *name, void *data)
{
    mode_t mode = entry->info.st_mode;
    if (!S_ISDIR(mode) || (mode & READ_AND_SEARCH) == READ_AND_SEARCH)
        return;
    AUTO_FD int pinned = openat(entry->folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    chmod(fd_path(pinned).text, (mode & ALLPERMS) | READ_AND_SEARCH);
}

int layer_make_readable(const char *tree)
{
    struct view_entry root = { .folder = AT_FDCWD };
    if (lstat(tree, &root.info) < 0)
        return -errno;
    open_up(&root, tree, NULL);
    AUTO_VIEW struct layer_view view = open_layer(tree);
    return walk_tree(&view, open_up, NULL);
}

struct measure {
    struct hash_table *seen;
    int64_t bytes;
};

static void add_size(const struct view_entry *entry, const char *name, void *data)
{
    struct measure *measure = data;
    const struct stat *info = &entry->info;
    if (S_ISDIR(info->st_mode) || info->st_nlink == 1 ||
        !hash_table_put(measure->seen, &info->st_ino, sizeof info->st_ino, measure->seen))
        measure->bytes += info->st_blocks * S_BLKSIZE;
}

int64_t layer_measure(const char *tree, struct hash_table *seen)
{
    AUTO_VIEW struct layer_view view = open_layer(tree);
    struct measure measure = { seen, 0 };
    walk_tree(&view, add_size, &measure);
    return measure.bytes;
}
