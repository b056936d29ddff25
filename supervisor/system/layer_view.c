#include "supervisor/system/layer_view.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <sys/xattr.h>

static void note_failure(struct layer_view *view, size_t tree, int code)
{
    if (!view->failure && (tree < view->layer_count || code != EACCES))
        view->failure = -code;
}

struct layer_view layer_view_open(const struct string_list *layers, const char *base)
{
    struct layer_view view = { .count = layers->count + !!base, .layer_count = layers->count };
    view.trees = memory_new((view.count + 1) * sizeof *view.trees);
    for (size_t i = 0; i < view.count; i++) {
        const char *path = i < layers->count ? layers->items[i] : base;
        view.trees[i].fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        view.trees[i].missed = view.trees[i].fd < 0;
        if (view.trees[i].fd < 0)
            note_failure(&view, i, errno);
    }
    return view;
}

void layer_view_release(struct layer_view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        fd_close(&view->trees[i].fd);
        buffer_release(&view->trees[i].above);
    }
    free(view->trees);
    *view = (struct layer_view){ 0 };
}

static bool find_in_tree(struct layer_view *view, size_t tree, const char *name,
                         struct view_entry *entry)
{
    *entry = (struct view_entry){ .folder = view->trees[tree].fd, .tree = tree };
    if (view->trees[tree].missed)
        return false;
    if (fstatat(entry->folder, name, &entry->info, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    if (errno != ENOENT)
        note_failure(view, tree, errno);
    return false;
}

bool layer_view_find(struct layer_view *view, const char *name, struct view_entry *entry)
{
    for (size_t i = 0; i < view->count; i++)
        if (find_in_tree(view, i, name, entry))
            return true;
    return false;
}

bool view_entry_is_whiteout(const struct view_entry *entry)
{
    return S_ISCHR(entry->info.st_mode) && !entry->info.st_rdev;
}

bool layer_view_has(struct layer_view *view, const char *name, struct view_entry *entry)
{
    return layer_view_find(view, name, entry) && !view_entry_is_whiteout(entry);
}

/* The way back is "..", which needs the right to search the folder. */
static bool enter_tree(struct layer_view *view, size_t index, const char *name)
{
    struct view_tree *tree = &view->trees[index];
    struct stat info;
    AUTO_FD int fd = openat(tree->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstatat(fd, "..", &info, 0) < 0) {
        note_failure(view, index, errno);
        return false;
    }
    buffer_add(&tree->above, &info.st_ino, sizeof info.st_ino);
    close(tree->fd);
    tree->fd = fd_take(&fd);
    return true;
}

static bool is_opaque(int folder)
{
    char value;
    return fgetxattr(folder, OPAQUE_XATTR, &value, 1) == 1 && value == 'y';
}

bool layer_view_enter(struct layer_view *view, const char *name)
{
    bool hidden = false;
    for (size_t i = 0; i < view->count; i++) {
        struct view_entry entry;
        bool found = !hidden && find_in_tree(view, i, name, &entry);
        bool entered = found && S_ISDIR(entry.info.st_mode) && enter_tree(view, i, name);
        view->trees[i].missed += !entered;
        if (found && i < view->layer_count)
            hidden = !entered || is_opaque(view->trees[i].fd);
    }
    return hidden;
}

/* A live run may have moved the folder, and ".." could then lead out of the tree in the end. */
static void leave_tree(struct layer_view *view, size_t index)
{
    struct view_tree *tree = &view->trees[index];
    struct stat info;
    ino_t expected;
    memcpy(&expected, tree->above.data + tree->above.length - sizeof expected, sizeof expected);
    buffer_resize(&tree->above, tree->above.length - sizeof expected);
    int parent = openat(tree->fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    close(tree->fd);
    tree->fd = parent;
    if (parent >= 0 && fstat(parent, &info) == 0 && info.st_ino == expected)
        return;
    note_failure(view, index, parent < 0 ? errno : ESTALE);
    tree->missed = SIZE_MAX / 2;
}

void layer_view_leave(struct layer_view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        if (view->trees[i].missed)
            view->trees[i].missed--;
        else
            leave_tree(view, i);
    }
}

static int list_folder(int folder, struct string_list *names)
{
    AUTO_FD int fd = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    AUTO_DIR DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return -errno;
    fd_take(&fd);
    for (const struct dirent *entry; errno = 0, (entry = readdir(listing));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            string_list_add(names, entry->d_name);
    return -errno;
}

void layer_view_list(struct layer_view *view, struct string_list *names)
{
    for (size_t i = 0; i < view->count; i++) {
        int result = view->trees[i].missed ? 0 : list_folder(view->trees[i].fd, names);
        if (result < 0)
            note_failure(view, i, -result);
    }
}

int view_entry_read(const struct view_entry *entry, const char *name, size_t most,
                    struct buffer *content)
{
    if (!S_ISREG(entry->info.st_mode))
        return -EINVAL;
    AUTO_FD int fd = openat(entry->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : io_read_all(fd, most, content);
}

void tree_walk_descend(struct tree_walk *walk, struct string_list *names)
{
    string_list_sort(names);
    walk->levels = memory_resize(walk->levels, walk->depth + 1, sizeof *walk->levels);
    walk->levels[walk->depth++] = (struct walk_level){ *names, 0, walk->path.length };
    *names = (struct string_list){ 0 };
}

const char *tree_walk_next(struct tree_walk *walk)
{
    struct walk_level *level = &walk->levels[walk->depth - 1];
    char **names = level->names.items;
    if (walk->path.length)
        buffer_resize(&walk->path, level->path_length);
    while (level->next && level->next < level->names.count &&
           text_equal(names[level->next], names[level->next - 1]))
        level->next++;
    if (level->next == level->names.count) {
        string_list_release(&level->names);
        walk->depth--;
        return NULL;
    }
    buffer_add_format(&walk->path, "/%s", names[level->next]);
    return names[level->next++];
}

void tree_walk_release(struct tree_walk *walk)
{
    while (walk->depth)
        string_list_release(&walk->levels[--walk->depth].names);
    free(walk->levels);
    buffer_release(&walk->path);
    *walk = (struct tree_walk){ 0 };
}
