/* A folder's name is found by searching its parent, and so on up to a folder that the kernel can
 * name. That is slow, so each folder's name and parent are remembered. A remembered path is only a
 * guess: it is used if following it from the root leads to that very folder. */
#include "supervisor/broker/resolve/deep_names.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "supervisor/broker/resolve/resolve.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>

enum { MAX_LENGTH = 64 << 10, MAX_DEPTH = 4096, MAX_REMEMBERED = 4 * MAX_DEPTH };

struct folder_id {
    uint64_t mount;
    uint64_t device;
    uint64_t inode;
};

struct known_folder {
    const struct known_folder *parent; /* NULL where name is a whole path */
    size_t length;                     /* of the whole path */
    size_t depth;
    char name[];
};

/* One step of a climb. */
struct climbed_folder {
    struct folder_id id;
    char name[NAME_MAX + 1];
};

struct deep_names {
    int root;
    pthread_mutex_t lock;
    struct hash_table known; /* by folder_id */
};

struct deep_names *deep_names_new(int root)
{
    struct deep_names *names = memory_new(sizeof *names);
    names->root = root;
    pthread_mutex_init(&names->lock, NULL);
    return names;
}

static bool identify(int dir, const char *name, struct folder_id *id)
{
    struct statx info;
    if (statx(dir, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_MNT_ID, &info) < 0)
        return false;
    *id =
        (struct folder_id){ info.stx_mnt_id,
                            (uint64_t)info.stx_dev_major << 32 | info.stx_dev_minor, info.stx_ino };
    return true;
}

static bool is_folder(int dir, const char *name, const struct folder_id *wanted)
{
    struct folder_id id;
    return identify(dir, name, &id) && memcmp(&id, wanted, sizeof id) == 0;
}

/* Fills in the folder's name, and returns a descriptor of its parent. */
static int find_in_parent(int fd, struct climbed_folder *folder)
{
    AUTO_FREE char *up = string_format("%s/..", fd_path(fd).text);
    AUTO_DIR DIR *parent = opendir(up);
    if (!parent)
        return -ENAMETOOLONG;
    for (struct dirent *entry; (entry = readdir(parent));) {
        if (is_folder(dirfd(parent), entry->d_name, &folder->id)) {
            snprintf(folder->name, sizeof folder->name, "%s", entry->d_name);
            return open_limited(dirfd(parent), ".", O_PATH, 0);
        }
    }
    return -ENOENT;
}

static const struct known_folder *remember(struct deep_names *names, const struct folder_id *id,
                                           const struct known_folder *parent, const char *name)
{
    size_t length = strlen(name);
    struct known_folder *folder = memory_new(sizeof *folder + length + 1);
    memcpy(folder->name, name, length + 1);
    folder->parent = parent;
    folder->length = parent ? parent->length + 1 + length : length;
    folder->depth = parent ? parent->depth + 1 : 0;
    for (; *name; name++)
        folder->depth += *name == '/';
    hash_table_put(&names->known, id, sizeof *id, folder);
    return folder;
}

/* Climbs to a folder that is known or that the kernel can name, and remembers the way. */
static int climb(struct deep_names *names, int fd, const struct known_folder **found)
{
    AUTO_BUFFER struct buffer way = { 0 };
    AUTO_FD int at = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    size_t count = 0;
    for (;; count++) {
        struct climbed_folder folder;
        char path[PATH_MAX + 1] = { 0 };
        if (count > MAX_DEPTH || !identify(at, "", &folder.id))
            return -ENAMETOOLONG;
        *found = hash_table_get(&names->known, &folder.id, sizeof folder.id);
        if (!*found && readlink(fd_path(at).text, path, PATH_MAX) > 0)
            *found = remember(names, &folder.id, NULL, path);
        if (*found)
            break;
        AUTO_FD int child = fd_take(&at);
        at = find_in_parent(child, &folder);
        if (at < 0)
            return at;
        buffer_add(&way, &folder, sizeof folder);
    }
    for (const struct climbed_folder *folders = (void *)way.data; count-- > 0;)
        *found = remember(names, &folders[count].id, *found, folders[count].name);
    return 0;
}

static int guess(struct deep_names *names, int fd, struct buffer *path)
{
    const struct known_folder *folder;
    int result = climb(names, fd, &folder);
    if (result < 0 || folder->length > MAX_LENGTH || folder->depth > MAX_DEPTH)
        return result < 0 ? result : -ENAMETOOLONG;
    buffer_resize(path, 0);
    char *text = buffer_room(path, folder->length);
    for (const struct known_folder *at = folder; at; at = at->parent) {
        size_t start = at->parent ? at->parent->length + 1 : 0;
        memcpy(text + start, at->name, at->length - start);
        if (at->parent)
            text[start - 1] = '/';
    }
    buffer_resize(path, folder->length);
    return 0;
}

static bool leads_to(int root, const struct buffer *path, int folder)
{
    AUTO_FD int at = -1;
    const char *end = path->data + path->length;
    for (const char *rest = path->data + 1; rest < end;) {
        const char *cut = end - rest < PATH_MAX ? end : memrchr(rest, '/', PATH_MAX);
        AUTO_FREE char *part = memory_copy(rest, (size_t)(cut - rest));
        AUTO_FD int from = fd_take(&at);
        at = open_limited(from < 0 ? root : from, part, O_PATH, RESOLVE_NO_SYMLINKS);
        if (at < 0)
            return false;
        rest = cut + 1;
    }
    struct folder_id id;
    return identify(folder, "", &id) && is_folder(at, "", &id);
}

int deep_names_find(struct deep_names *names, int folder, struct buffer *path)
{
    pthread_mutex_lock(&names->lock);
    int result = 0;
    if (names->known.count > MAX_REMEMBERED || guess(names, folder, path) < 0 ||
        !leads_to(names->root, path, folder)) {
        hash_table_release(&names->known, free);
        result = guess(names, folder, path);
    }
    pthread_mutex_unlock(&names->lock);
    return result;
}
