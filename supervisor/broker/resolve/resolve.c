/* The walk keeps two things in step: a descriptor of the folder reached so far, and that folder's
 * path in the run's view. Each step opens the next name with O_PATH and no symlink following, so
 * the kernel checks permissions and crosses mounts, and a name that changes afterwards changes
 * nothing.
 *
 * - Plain folders: skip_ahead takes all of them in one openat2, and appends their names.
 * - "." and "..", and the starting folder: the kernel is asked for the new folder's path, since a
 *   rename may have moved it.
 * - A symlink: its text is put before the rest of the path, and the walk goes on from there.
 * - A link of /proc, such as fd/3: it has no text to follow, so the kernel follows it (jump).
 * - The last name: the walk ends with both the folder and, if it exists, the file pinned.
 */
#include "supervisor/broker/resolve/resolve.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/resolve/host_view.h"
#include "supervisor/broker/resolve/process_access.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

enum { MAX_SYMLINKS = 40, SCOPED = RESOLVE_BENEATH | RESOLVE_IN_ROOT };

struct path_walk {
    const struct lookup *lookup;
    struct resolved *at; /* parent and path are the folder reached so far */
    struct buffer rest;
    size_t offset;
    unsigned symlinks;
    int scope;    /* the starting folder, under RESOLVE_BENEATH or RESOLVE_IN_ROOT */
    size_t depth; /* below it */
};

int open_limited(int dir, const char *path, uint64_t flags, uint64_t limits)
{
    struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = limits };
    long fd = syscall(SYS_openat2, dir, path, &how, sizeof how);
    return fd < 0 ? -errno : (int)fd;
}

void resolved_release(struct resolved *resolved)
{
    fd_close(&resolved->parent);
    fd_close(&resolved->object);
    fd_close(&resolved->replacement);
    buffer_release(&resolved->path);
    string_list_release(&resolved->links);
    *resolved = (struct resolved)RESOLVED_NONE;
}

bool lookup_from_descriptor(struct lookup *lookup)
{
    static const char folder[] = "/proc/self/fd/";
    const char *digits = text_starts(lookup->path, folder) ? lookup->path + strlen(folder) : "";
    size_t count = strspn(digits, "0123456789");
    if (!count || count >= 10 || (digits[count] && digits[count] != '/'))
        return false;
    lookup->dir = (int)strtol(digits, NULL, 10);
    lookup->path = digits + count + strspn(digits + count, "/");
    lookup->empty_is_dir = true;
    return true;
}

int resolve_open_base(const struct lookup *lookup)
{
    if (lookup->dir != AT_FDCWD)
        return process_take_fd(lookup->caller->process, lookup->dir);
    return open_limited(lookup->caller->folder, "cwd", O_PATH, 0);
}

static int open_base(const struct lookup *lookup, struct buffer *path)
{
    AUTO_FD int base = resolve_open_base(lookup);
    if (base < 0)
        return base;
    int result = sandbox_fs_name(lookup->fs, base, path);
    if (result == 0 && path->data[0] != '/')
        result = -ENOTDIR;
    return result < 0 ? result : fd_take(&base);
}

static bool leads_to(const struct sandbox_fs *fs, const char *path, const struct stat *info)
{
    AUTO_FD int fd = open_limited(fs->sandbox->root, path, O_PATH | O_NOFOLLOW,
                                  RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    struct stat found;
    return fd == -ENAMETOOLONG || (fd >= 0 && fstat(fd, &found) == 0 &&
                                   found.st_dev == info->st_dev && found.st_ino == info->st_ino);
}

/* A file that has lost its name is decided by the name that it had. */
static int adopt(const struct sandbox_fs *fs, int fd, struct resolved *resolved)
{
    static const char deleted[] = " (deleted)";
    struct buffer *path = &resolved->path;
    fd_close(&resolved->parent);
    resolved->object = fd;
    int result = fstat(fd, &resolved->info) < 0 ? -errno : sandbox_fs_name(fs, fd, path);
    if (result < 0)
        return result;
    resolved->anonymous =
        path->data[0] != '/' || (!resolved->info.st_nlink && text_starts(path->data, "/memfd:"));
    if (resolved->anonymous || leads_to(fs, path->data, &resolved->info))
        return 0;
    resolved->foreign = resolved->info.st_nlink > 0;
    if (text_ends(path->data, deleted))
        buffer_resize(path, path->length - strlen(deleted));
    return 0;
}

int resolve_descriptor(const struct lookup *lookup, struct resolved *resolved)
{
    int fd = resolve_open_base(lookup);
    if (fd < 0)
        return fd;
    resolved->held = process_fd_flags(lookup->caller->process, lookup->dir, fd);
    int result = adopt(lookup->fs, fd, resolved);
    return result ?: process_access_denies_nameless(lookup, NULL, NULL, resolved) ? -EACCES : 0;
}

static void add_name(struct buffer *path, const char *name, size_t length)
{
    if (path->length > 1)
        buffer_add_byte(path, '/');
    buffer_add(path, name, length);
}

static int enter(struct path_walk *walk, int folder)
{
    if (folder < 0)
        return folder;
    fd_close(&walk->at->parent);
    walk->at->parent = folder;
    return 0;
}

/* The folder may have been moved since it was entered, so cutting a name off the path could give a
 * path that the walk is not at. */
static int enter_and_name(struct path_walk *walk, int folder)
{
    int result = enter(walk, folder);
    return result < 0 ? result : sandbox_fs_name(walk->lookup->fs, folder, &walk->at->path);
}

static int step(const struct path_walk *walk, const char *name, uint64_t flags)
{
    if (walk->lookup->host_view)
        return host_view_step(walk->lookup->fs, walk->at, name, flags);
    return open_limited(walk->at->parent, name, O_PATH | flags,
                        RESOLVE_NO_SYMLINKS | (walk->lookup->limits & RESOLVE_NO_XDEV));
}

uint64_t mount_id(int fd)
{
    struct statx info;
    return statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &info) < 0 ? 0 : info.stx_mnt_id;
}

bool is_mount_point(int fd)
{
    struct statx info;
    return statx(fd, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static int go_to_root(struct path_walk *walk)
{
    uint64_t limits = walk->lookup->limits;
    int root = limits & RESOLVE_IN_ROOT ? walk->scope : walk->lookup->fs->sandbox->root;
    if ((limits & RESOLVE_BENEATH) || ((limits & RESOLVE_NO_XDEV) && walk->at->parent >= 0 &&
                                       mount_id(walk->at->parent) != mount_id(root)))
        return -EXDEV;
    int copy = fcntl(root, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    walk->depth = 0;
    if (limits & RESOLVE_IN_ROOT)
        return enter_and_name(walk, copy);
    buffer_resize(&walk->at->path, 0);
    buffer_add_byte(&walk->at->path, '/');
    return enter(walk, copy);
}

/* Where a "." or ".." leads. */
static int open_dots(struct path_walk *walk, const char *name)
{
    bool up = name[1];
    bool at_scope = (walk->lookup->limits & SCOPED) && !walk->depth;
    int folder = step(walk, up && !at_scope ? ".." : ".", O_DIRECTORY);
    if (folder >= 0 && up && at_scope && (walk->lookup->limits & RESOLVE_BENEATH)) {
        close(folder);
        return -EXDEV;
    }
    walk->depth -= up && walk->depth;
    return folder;
}

static bool is_dots(const char *name, size_t length)
{
    return name[0] == '.' && (length == 1 || (length == 2 && name[1] == '.'));
}

/* Takes all the folders before the last name, or the first dots, in one step. If that meets a
 * symlink, the walk goes on a name at a time. */
static int skip_ahead(struct path_walk *walk)
{
    char *start = walk->rest.data + walk->offset;
    start += strspn(start, "/");
    char *end = start;
    size_t count = 0;
    for (char *name = start;; count++) {
        size_t length = strcspn(name, "/");
        char *next = name + length + strspn(name + length, "/");
        if (!*next || is_dots(name, length))
            break;
        end = name + length;
        name = next;
    }
    if (!count || end - start >= PATH_MAX || walk->lookup->host_view)
        return 0;
    *end = '\0';
    int result = enter(walk, step(walk, start, O_DIRECTORY));
    *end = '/';
    if (result < 0)
        return result == -ELOOP ? 0 : result;
    for (const char *name = start; name < end; name += strspn(name, "/")) {
        add_name(&walk->at->path, name, strcspn(name, "/"));
        name += strcspn(name, "/");
    }
    walk->offset = (size_t)(end - walk->rest.data);
    walk->depth += count;
    return 0;
}

static int follow_text(struct path_walk *walk, const char *text)
{
    struct buffer rest = { 0 };
    buffer_add_text(&rest, text);
    buffer_add_text(&rest, walk->rest.data + walk->offset);
    buffer_release(&walk->rest);
    walk->rest = rest;
    walk->offset = 0;
    int result = text[0] == '/' ? go_to_root(walk) : 0;
    return result < 0 ? result : skip_ahead(walk);
}

/* The flags of the caller's own descriptor of that number, if it is that very file. */
static int held_flags(const struct path_walk *walk, const char *name)
{
    int number = (int)strtol(name, NULL, 10);
    AUTO_FD int own = process_take_fd(walk->lookup->caller->process, number);
    struct stat info;
    if (own < 0 || fstat(own, &info) < 0 || info.st_dev != walk->at->info.st_dev ||
        info.st_ino != walk->at->info.st_ino)
        return -1;
    return process_fd_flags(walk->lookup->caller->process, number, own);
}

/* /proc/PID/fd/N, cwd, root and exe lead to a file and not to a path. Returns 1 at the walk's end.
 */
static int jump(struct path_walk *walk, const char *name, bool last)
{
    const struct lookup *lookup = walk->lookup;
    struct resolved *at = walk->at;
    if (lookup->limits & (RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV | SCOPED))
        return lookup->limits & RESOLVE_NO_MAGICLINKS ? -ELOOP : -EXDEV;
    AUTO_FREE char *links = string_copy(at->path.data);
    if (text_ends(links, "/fd") && process_access_denies_file(lookup, links, false))
        return -EACCES;
    int fd = open_limited(at->parent, name, O_PATH | (last && !at->slash ? 0 : O_DIRECTORY), 0);
    if (!last || fd < 0)
        return enter_and_name(walk, fd);
    int result = adopt(lookup->fs, fd, at);
    at->held = held_flags(walk, name);
    return result ?: process_access_denies_nameless(lookup, links, name, at) ? -EACCES : 1;
}

/* The supervisor is not who these mean. */
static int follow_self(struct path_walk *walk, const char *name)
{
    const struct caller *caller = walk->lookup->caller;
    bool flat = walk->lookup->fs->flat;
    struct thread_status status = { 0 };
    if (name[0] == 't' && procfs_status(caller->thread, &status) < 0)
        return -ENOENT;
    pid_t pid = flat ? caller->process->pid : caller->process->inner_pid;
    AUTO_FREE char *text =
        name[0] == 't'
            ? string_format("%d/task/%d", pid, flat ? caller->thread : status.inner_thread)
            : string_format("%d", pid);
    return follow_text(walk, text);
}

static int follow_link(struct path_walk *walk, const char *name, bool last)
{
    struct sandbox_fs *fs = walk->lookup->fs;
    struct resolved *at = walk->at;
    AUTO_FD int link = fd_take(&at->object);
    struct stat folder;
    if (++walk->symlinks > MAX_SYMLINKS || (walk->lookup->limits & RESOLVE_NO_SYMLINKS))
        return -ELOOP;
    if (fstat(at->parent, &folder) < 0)
        return -errno;
    if (always_denied_reason(fs, at->parent, &folder, at->path.data, false))
        return -EACCES;
    if (process_is_agent(walk->lookup->caller->process))
        string_list_give(&at->links, path_join(at->path.data, name));
    if (folder.st_dev == fs->proc_device && !text_equal(at->path.data, "/proc"))
        return jump(walk, name, last);
    if (folder.st_dev == fs->proc_device && text_ends(name, "self"))
        return follow_self(walk, name);
    /* fs.protected_symlinks, which the kernel applies only to the links that it follows. */
    if (last && (folder.st_mode & S_ISVTX) && (folder.st_mode & S_IWOTH) &&
        at->info.st_uid != geteuid() && at->info.st_uid != folder.st_uid)
        return -EACCES;
    char text[PATH_MAX];
    ssize_t length = readlinkat(link, "", text, sizeof text - 1);
    if (length <= 0)
        return length < 0 ? -errno : -ENOENT;
    text[length] = '\0';
    return follow_text(walk, text);
}

static int end_at_dots(struct path_walk *walk, const char *name)
{
    struct resolved *at = walk->at;
    at->dots = true;
    snprintf(at->name, sizeof at->name, "%.2s", name[0] ? name : "/");
    at->object = name[0] ? open_dots(walk, name) : fcntl(at->parent, F_DUPFD_CLOEXEC, 0);
    if (at->object < 0 || fstat(at->object, &at->info) < 0)
        return at->object < 0 ? at->object : -errno;
    int result = sandbox_fs_name(walk->lookup->fs, at->object, &at->path);
    return result < 0 ? result : 1;
}

static int end_at_name(struct path_walk *walk, const char *name)
{
    struct resolved *at = walk->at;
    if (strlen(name) > NAME_MAX)
        return -ENAMETOOLONG;
    snprintf(at->name, sizeof at->name, "%.255s%s", name, at->slash ? "/" : "");
    add_name(&at->path, name, strlen(name));
    if (at->object >= 0 && at->slash && !S_ISDIR(at->info.st_mode) &&
        walk->lookup->follow != FOLLOW_NEVER)
        return -ENOTDIR;
    return 1;
}

/* Nothing can be made in a folder that has been removed. */
static bool is_removed(const struct resolved *at)
{
    struct stat info;
    return text_ends(at->path.data, " (deleted)") && fstat(at->parent, &info) == 0 &&
           !info.st_nlink;
}

/* Returns 1 at the walk's end. */
static int take_name(struct path_walk *walk)
{
    struct resolved *at = walk->at;
    const char *start = walk->rest.data + walk->offset;
    start += strspn(start, "/");
    size_t length = strcspn(start, "/");
    bool last = !start[length + strspn(start + length, "/")];
    AUTO_FREE char *name = memory_copy(start, length);
    walk->offset = (size_t)(start + length - walk->rest.data);
    at->slash = start[length];
    if (!length || is_dots(name, length))
        return last ? end_at_dots(walk, name) : enter_and_name(walk, open_dots(walk, name));
    if (last && at->slash && walk->lookup->creating) {
        AUTO_FD int searchable = step(walk, ".", 0);
        return searchable < 0 ? searchable : -EISDIR;
    }

    int object = step(walk, name, O_NOFOLLOW);
    bool vacant = object == -ENOENT && last && !is_removed(at);
    if (!vacant && (object == -ENAMETOOLONG || object == -ENOENT) && last &&
        walk->lookup->follow == FOLLOW_NEVER) {
        at->last_error = object;
        return 1;
    }
    if (object < 0)
        return vacant ? end_at_name(walk, name) : object;
    at->object = object;
    if (fstat(object, &at->info) < 0)
        return -errno;
    enum follow follow = walk->lookup->follow;
    if (S_ISLNK(at->info.st_mode) &&
        (!last || follow == FOLLOW_ALWAYS || (follow == FOLLOW_WITH_SLASH && at->slash)))
        return follow_link(walk, name, last);
    if (last)
        return end_at_name(walk, name);
    if (!S_ISDIR(at->info.st_mode))
        return -ENOTDIR;
    add_name(&at->path, name, length);
    walk->depth++;
    return enter(walk, fd_take(&at->object));
}

static int start(struct path_walk *walk)
{
    const struct lookup *lookup = walk->lookup;
    if (lookup->path[0] == '/' && !(lookup->limits & RESOLVE_IN_ROOT))
        return go_to_root(walk);
    int result = enter(walk, open_base(lookup, &walk->at->path));
    if (result == 0 && (lookup->limits & RESOLVE_IN_ROOT))
        walk->scope = fcntl(walk->at->parent, F_DUPFD_CLOEXEC, 0);
    return result;
}

/* A change is meant for the host's file, which is also what undo must save. */
static int uncover_replaced(const struct sandbox_fs *fs, struct resolved *at)
{
    if (at->object < 0 || !replacement_is_mounted(fs, at->path.data, &at->info))
        return 0;
    at->replacement = fd_take(&at->object);
    at->held = -1;
    at->object = open_limited(AT_FDCWD, at->path.data, O_PATH, RESOLVE_NO_SYMLINKS);
    if (at->object < 0)
        return at->object;
    return fstat(at->object, &at->info) < 0 ? -errno : 0;
}

int resolve(const struct lookup *lookup, struct resolved *resolved)
{
    if (!lookup->path[0])
        return lookup->empty_is_dir ? resolve_descriptor(lookup, resolved) : -ENOENT;
    struct path_walk walk = { .lookup = lookup, .at = resolved, .scope = -1 };
    buffer_add_text(&walk.rest, lookup->path);
    int result = start(&walk);
    if (result == 0)
        result = skip_ahead(&walk);
    while (result == 0)
        result = take_name(&walk);
    buffer_release(&walk.rest);
    fd_close(&walk.scope);
    if (result >= 0)
        result = host_view_finish(lookup, resolved);
    return result < 0 ? result : uncover_replaced(lookup->fs, resolved);
}
