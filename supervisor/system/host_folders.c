#include "supervisor/system/host_folders.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define OPAQUE "user.overlay.opaque"
#define STAMP "stamp"

enum {
    FORMAT = 1,
    MAX_DEPTH = 64,
    MAX_STAMP = 1024,
    EVERY_LEVEL = INT_MAX,
    ZFS_MAGIC = 0x2fc12fc1,
    FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

const char *const host_folders_trees[] = { "/usr", "/etc",   "/opt",   "/var",    "/bin", "/sbin",
                                           "/lib", "/lib32", "/lib64", "/libx32", NULL };

static const char *const package_databases[] = {
    "/var/lib/dpkg/status",  "/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages",
    "/var/lib/pacman/local", "/lib/apk/db/installed",     "/var/db/pkg",
};

/* Where folders come and go with no package manager, and how many levels down to look. */
static const struct {
    const char *path;
    int levels;
} watched[] = {
    { "/etc", 0 },
    { "/opt", 1 },
    { "/var", 1 },
    { "/usr", 0 },
    { "/usr/local", 2 },
    { "/usr/local/lib", 2 },
    { "/usr/local/lib64", 2 },
    { "/usr/lib/node_modules", 0 },
};

/* A folder of the host, and the empty folder that mirrors it in the layer. */
struct mirror {
    struct mirror *parent;
    const char *path;
    int depth;
    dev_t device;
    int fd; /* of the mirror; negative while none is needed */
    const struct string_list *skipped;
};

static char *own_path(const char *name)
{
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    return string_format("%s/host-folders/%s", state, name);
}

char *host_folders_path(void)
{
    return own_path("tree");
}

static int make_mirror(struct mirror *mirror)
{
    if (mirror->fd >= 0)
        return 0;
    int result = make_mirror(mirror->parent);
    if (result < 0)
        return result;
    if (mkdirat(mirror->parent->fd, path_name(mirror->path), S_IRWXU) < 0)
        return -errno;
    mirror->fd = openat(mirror->parent->fd, path_name(mirror->path), FOLDER_FLAGS);
    return mirror->fd < 0 ? -errno : 0;
}

static bool is_mapped(const struct stat *info)
{
    return info->st_uid == geteuid() && info->st_gid == getegid();
}

/* Root has no capabilities in a run, so only a folder's mode counts for it. */
static bool may_enter(int folder, const struct stat *info)
{
    if (geteuid() != 0)
        return faccessat(folder, "", R_OK | X_OK, AT_EMPTY_PATH | AT_EACCESS) == 0;
    int shift = info->st_uid == 0 ? 6 : info->st_gid == getegid() ? 3 : 0;
    return ((info->st_mode >> shift) & (S_IROTH | S_IXOTH)) == (S_IROTH | S_IXOTH);
}

/* A network or FUSE file system may be huge or slow, and holds no packages. */
static bool is_local(int folder)
{
    static const uint32_t types[] = { EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                      F2FS_SUPER_MAGIC,     ZFS_MAGIC,       TMPFS_MAGIC,
                                      OVERLAYFS_SUPER_MAGIC };
    struct statfs info;
    bool known = fstatfs(folder, &info) == 0;
    for (size_t i = 0; known && i < COUNT_OF(types); i++)
        if ((uint32_t)info.f_type == types[i])
            return true;
    return false;
}

/* Removes the mirrors of folders that no longer exist. They would hide a file or symlink that now
 * has the same name. */
static int remove_outdated(int mirror, int host)
{
    AUTO_DIR DIR *listing = opendir(fd_path(mirror).text);
    int result = listing ? 0 : -errno;
    for (const struct dirent *entry; listing && result == 0 && (entry = readdir(listing));) {
        struct stat info;
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        if (fstatat(host, entry->d_name, &info, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0 ||
            !S_ISDIR(info.st_mode))
            result = io_remove_tree(mirror, entry->d_name);
    }
    return result;
}

/* The modification time is set last, because it marks the mirror as up to date. */
static int finish_mirror(const struct mirror *mirror, int host, const struct stat *info,
                         bool enterable)
{
    int result = remove_outdated(mirror->fd, enterable ? host : -1);
    if (result < 0)
        return result;
    if (enterable)
        fremovexattr(mirror->fd, OPAQUE);
    bool failed = (!enterable && fsetxattr(mirror->fd, OPAQUE, "y", 1, 0) < 0) ||
                  fchmod(mirror->fd, (info->st_mode & (ACCESSPERMS | S_ISVTX)) | S_IRWXU) < 0 ||
                  futimens(mirror->fd, (struct timespec[]){ info->st_atim, info->st_mtim }) < 0;
    return failed ? -errno : 0;
}

static int update_folder(struct mirror *parent, int host_parent, const char *path, int levels);

static int update_entries(struct mirror *mirror, int host, int levels)
{
    AUTO_DIR DIR *listing = opendir(fd_path(host).text);
    int result = 0;
    for (const struct dirent *entry; listing && result == 0 && (entry = readdir(listing));) {
        if ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
            text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        AUTO_FREE char *path = path_join(mirror->path, entry->d_name);
        result = update_folder(mirror, host, path, levels - 1);
    }
    return result;
}

static bool is_current(int mirror, const struct stat *host)
{
    struct stat info;
    return fstat(mirror, &info) == 0 && info.st_mtim.tv_sec == host->st_mtim.tv_sec &&
           info.st_mtim.tv_nsec == host->st_mtim.tv_nsec;
}

/* Scans `levels` levels of folders in full. Below those, it enters only a folder that has changed
 * or has no mirror yet. */
static int update_folder(struct mirror *parent, int host_parent, const char *path, int levels)
{
    AUTO_FD int host =
        openat(host_parent, path_name(path), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (host < 0 || fstat(host, &info) < 0 || parent->depth == MAX_DEPTH ||
        string_list_contains(parent->skipped, path) ||
        (parent->depth && info.st_dev != parent->device && !is_local(host)))
        return 0;
    int existing = parent->fd < 0 ? -1 : openat(parent->fd, path_name(path), FOLDER_FLAGS);
    struct mirror mirror = {
        parent, path, parent->depth + 1, info.st_dev, existing, parent->skipped
    };
    bool is_new = existing < 0 && !is_mapped(&info);
    int result = is_new ? make_mirror(&mirror) : 0;
    bool changed = is_new || (existing >= 0 && !is_current(existing, &info));
    if (result == 0 && (changed || levels > 0)) {
        bool enterable = may_enter(host, &info);
        if (enterable)
            result = update_entries(&mirror, host, is_new ? EVERY_LEVEL : levels);
        bool to_finish = changed || existing < 0 || levels > MAX_DEPTH;
        if (result == 0 && mirror.fd >= 0 && to_finish)
            result = finish_mirror(&mirror, host, &info, enterable);
    }
    fd_close(&mirror.fd);
    return result;
}

/* The parent of `path` has already been updated. If the parent has no mirror, none is needed
 * here. */
static int update_from(int tree, const char *path, int levels, const struct string_list *skipped)
{
    AUTO_FREE char *above = path_parent(path);
    AUTO_FREE char *relative = string_format(".%s", above);
    AUTO_FD int host = open(above, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FD int mirror = openat(tree, relative, FOLDER_FLAGS);
    struct mirror parent = { .path = above, .fd = mirror, .skipped = skipped };
    return host < 0 || mirror < 0 ? 0 : update_folder(&parent, host, path, levels);
}

static char *make_stamp(void)
{
    AUTO_BUFFER struct buffer stamp = { 0 };
    buffer_add_format(&stamp, "format %d, group %u\n", FORMAT, getegid());
    for (size_t i = 0; i < COUNT_OF(package_databases); i++) {
        struct stat info;
        if (stat(package_databases[i], &info) == 0)
            buffer_add_format(&stamp, "%s %" PRId64 ".%09ld\n", package_databases[i],
                              (int64_t)info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
    }
    return buffer_take(&stamp);
}

static int update_tree(int tree, bool full_scan)
{
    AUTO_STRINGS struct string_list skipped = { 0 };
    string_list_add(&skipped, "/var/tmp");
    string_list_give(&skipped, xdg_home());
    string_list_give(&skipped, xdg_dir_path(XDG_DIR_STATE));
    int result = 0;
    for (const char *const *path = host_folders_trees; full_scan && result == 0 && *path; path++)
        result = update_from(tree, *path, EVERY_LEVEL, &skipped);
    for (size_t i = 0; !full_scan && result == 0 && i < COUNT_OF(watched); i++)
        result = update_from(tree, watched[i].path, watched[i].levels, &skipped);
    return result;
}

/* Other runs may have the layer mounted while it is updated. They may see a change late or not at
 * all, as with a change to the host's own folders. */
int host_folders_update(struct error *error)
{
    AUTO_FREE char *path = host_folders_path();
    AUTO_FREE char *stamp_path = own_path(STAMP);
    int result = io_make_folders(path, S_IRWXU);
    AUTO_FD int tree = result < 0 ? -1 : open(path, FOLDER_FLAGS);
    if (tree < 0 || flock(tree, LOCK_EX) < 0)
        return error_errno(error, result ?: errno, "cannot open %s", path);
    AUTO_FREE char *stamp = make_stamp();
    AUTO_BUFFER struct buffer former = { 0 };
    io_read_file(AT_FDCWD, stamp_path, MAX_STAMP, &former);
    bool full_scan = !text_equal(stamp, buffer_text(&former));
    if (full_scan)
        unlink(stamp_path);
    if (full_scan && isatty(STDERR_FILENO))
        notice_print("looking through the host's folders, which takes a few seconds");
    result = update_tree(tree, full_scan);
    if (result == 0 && full_scan)
        result = io_write_file(AT_FDCWD, stamp_path, stamp, strlen(stamp), S_IRUSR | S_IWUSR);
    if (result < 0)
        unlink(stamp_path);
    /* A job that was forked meanwhile shares the descriptor. */
    flock(tree, LOCK_UN);
    return result < 0 ? error_errno(error, result, "cannot mirror the host's folders in %s", path)
                      : 0;
}

void host_folders_mark_stale(void)
{
    AUTO_FREE char *stamp_path = own_path(STAMP);
    unlink(stamp_path);
}
