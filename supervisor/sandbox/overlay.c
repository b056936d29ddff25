#include "supervisor/sandbox/overlay.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/mount_calls.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

/* The copies of a split folder's files take memory for as long as the run lasts. */
enum { MAX_COPY_SIZE = 1 << 20, MAX_COPIES_SIZE = 64 << 20 };

/* The parts are put together in a tmpfs here. Every machine has it, and no overlay is wanted there.
 */
#define STAGING "/dev/pts"

struct assembly {
    const struct overlay *overlay;
    struct string_list mounts; /* the host's mount points below the folder */
    struct string_list parts;  /* part N is mounted on STAGING/N, and belongs at this path */
    size_t copied_size;
};

static int open_below(int tree, const char *path, uint64_t flags)
{
    struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
    path += *path == '/';
    long fd = syscall(SYS_openat2, tree, *path ? path : ".", &how, sizeof how);
    return fd < 0 ? -errno : (int)fd;
}

static bool is_opaque(int folder)
{
    char value;
    return getxattr(fd_path(folder).text, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

/* The kernel heeds a whiteout or an opaque folder only below a layer's root, so those on the way to
 * that root are heeded here: *covers says that the layers below this one have no say. */
static int open_in_layer(int layer, const char *path, bool *covers)
{
    AUTO_FREE char *names = string_copy(path + 1);
    AUTO_FD int at = open_below(layer, "", O_PATH);
    for (char *rest = names, *name; at >= 0 && (name = strsep(&rest, "/"));) {
        AUTO_FD int parent = fd_take(&at);
        at = open_below(parent, name, O_PATH | O_DIRECTORY);
        *covers |= at < 0 ? at != -ENOENT : is_opaque(at);
    }
    return fd_take(&at);
}

/* A merged folder has the mode and owner of its upper one. Only root can give a folder away, and
 * for anyone else it stays their own. */
static int make_like(int parent, const char *name, const struct stat *like)
{
    if (mkdirat(parent, name, S_IRWXU) < 0)
        return errno == EEXIST ? 0 : -errno;
    if (geteuid() == 0 && fchownat(parent, name, like->st_uid, like->st_gid, 0) < 0 &&
        errno != EINVAL)
        return -errno;
    return fchmodat(parent, name, like->st_mode & ALLPERMS, 0) < 0 ? -errno : 0;
}

static int open_base(const struct overlay *overlay, const char *path)
{
    AUTO_FD int host = overlay->base ? -1 : open("/", O_PATH | O_CLOEXEC);
    return open_below(overlay->base ? *overlay->base : host, path, O_PATH | O_DIRECTORY);
}

static void stat_topmost(const struct overlay *overlay, const char *path, struct stat *info)
{
    AUTO_FD int fd = -1;
    for (size_t i = 0; fd < 0 && i < overlay->layer_count; i++)
        fd = open_below(overlay->layers[i], path, O_PATH | O_DIRECTORY);
    if (fd < 0)
        fd = open_base(overlay, path);
    if (fd < 0 || fstat(fd, info) < 0)
        *info = (struct stat){ .st_mode = 0755, .st_uid = geteuid(), .st_gid = getegid() };
}

static int open_upper(const struct overlay *overlay, const char *path)
{
    int fd = open_below(overlay->upper, path, O_PATH | O_DIRECTORY);
    if (fd != -ENOENT || text_equal(path, "/"))
        return fd;
    AUTO_FREE char *above = path_parent(path);
    AUTO_FD int parent = open_upper(overlay, above);
    struct stat like;
    stat_topmost(overlay, path, &like);
    int result = parent < 0 ? parent : make_like(parent, path_name(path), &like);
    return result ?: open_below(parent, path_name(path), O_PATH | O_DIRECTORY);
}

static char *part_path(size_t number)
{
    return string_format(STAGING "/%zu", number);
}

static int mount_part(struct assembly *assembly, const char *path, const char *lowers,
                      unsigned long flags)
{
    AUTO_FD int upper = open_upper(assembly->overlay, path);
    if (upper < 0)
        return upper;
    AUTO_FREE char *work = path_join(fd_path(assembly->overlay->work).text, "XXXXXX");
    AUTO_FREE char *part = part_path(assembly->parts.count);
    if (!mkdtemp(work) || mkdir(part, S_IRWXU) < 0)
        return -errno;
    AUTO_FREE char *options =
        string_format("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,index=off%s", lowers,
                      fd_path(upper).text, work, assembly->overlay->is_volatile ? ",volatile" : "");
    const char *source = assembly->overlay->source ?: "overlay";
    /* The kernel cuts the options off after a page. */
    int result = strlen(options) >= PATH_MAX                          ? -E2BIG
                 : mount(source, part, "overlay", flags, options) < 0 ? -errno
                                                                      : 0;
    if (result == 0)
        string_list_add(&assembly->parts, path);
    else
        rmdir(part);
    return result;
}

static int open_empty_folder(void)
{
    char name[] = STAGING "/XXXXXX";
    return mkdtemp(name) ? open(name, O_PATH | O_CLOEXEC) : -1;
}

/* bottom is the base's folder or a copy of it, or negative where the base has none. */
static int add_overlay(struct assembly *assembly, const char *path, int bottom)
{
    const struct overlay *overlay = assembly->overlay;
    AUTO_FREE int *opened = memory_new((overlay->layer_count + 1) * sizeof *opened);
    AUTO_BUFFER struct buffer lowers = { 0 };
    size_t count = 0;
    bool covered = false;
    for (size_t i = 0; i < overlay->layer_count && !covered; i++)
        if ((opened[count] = open_in_layer(overlay->layers[i], path, &covered)) >= 0)
            count++;
    if (bottom >= 0 && !covered)
        opened[count++] = fcntl(bottom, F_DUPFD_CLOEXEC, 0);
    if (!count)
        opened[count++] = open_empty_folder();
    for (size_t i = 0; i < count; i++)
        buffer_add_format(&lowers, "%s%s", i ? ":" : "", fd_path(opened[i]).text);
    struct statvfs mounted;
    bool no_exec =
        !overlay->base && fstatvfs(bottom, &mounted) == 0 && (mounted.f_flag & ST_NOEXEC);
    int result =
        mount_part(assembly, path, lowers.data, MS_NOSUID | MS_NODEV | (no_exec ? MS_NOEXEC : 0));
    while (count)
        fd_close(&opened[--count]);
    return result;
}

static int add_read_only(struct assembly *assembly, const char *path, int source, bool directory)
{
    AUTO_FREE char *part = part_path(assembly->parts.count);
    struct mount_attr attributes = { .attr_set =
                                         MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };
    if ((directory ? mkdir(part, S_IRWXU) : mknod(part, S_IFREG, 0)) < 0 ||
        mount(fd_path(source).text, part, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        sys_mount_setattr(AT_FDCWD, part, AT_RECURSIVE, &attributes) < 0)
        return -errno;
    string_list_add(&assembly->parts, path);
    return 0;
}

static bool holds_any(const char *folder, const struct string_list *paths)
{
    for (size_t i = 0; paths && i < paths->count; i++)
        if (path_within(paths->items[i], folder) && !text_equal(paths->items[i], folder))
            return true;
    return false;
}

static bool layers_replace(const struct overlay *overlay, const char *path)
{
    bool covered = false;
    for (size_t i = 0; i < overlay->layer_count && !covered; i++) {
        int fd = open_in_layer(overlay->layers[i], path, &covered);
        fd_close(&fd);
    }
    return covered;
}

static int add_file(struct assembly *assembly, const char *path, int file, const struct stat *info,
                    int copies)
{
    AUTO_FD int copy = openat(copies, path_name(path), O_WRONLY | O_CREAT | O_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    size_t size = (size_t)info->st_size;
    bool fits = size <= MAX_COPY_SIZE && assembly->copied_size + size <= MAX_COPIES_SIZE;
    AUTO_FD int source = fits ? open(fd_path(file).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    /* An empty file, such as a lock of root's, can be copied without the right to read it. */
    if (size && (source < 0 || sendfile(copy, source, NULL, size) != info->st_size))
        return layers_replace(assembly->overlay, path) ? 0
                                                       : add_read_only(assembly, path, file, false);
    assembly->copied_size += size;
    bool failed = fchmod(copy, info->st_mode & ACCESSPERMS) < 0 ||
                  futimens(copy, (struct timespec[]){ info->st_atim, info->st_mtim }) < 0;
    return failed ? -errno : 0;
}

static int add_folder(struct assembly *assembly, const char *path, int folder);

/* A full disk is no reason to show a folder read-only. */
static int add_inner_folder(struct assembly *assembly, const char *path, int folder)
{
    struct statvfs mounted;
    bool read_only = string_list_contains(&assembly->mounts, path) &&
                     fstatvfs(folder, &mounted) == 0 && (mounted.f_flag & ST_RDONLY);
    int result = read_only ? -EROFS : add_folder(assembly, path, folder);
    bool unsuitable = result == -EROFS || result == -EINVAL || result == -EACCES;
    return unsuitable ? add_read_only(assembly, path, folder, true) : result;
}

/* Sockets, FIFOs and devices are left out, and so is a mount that cannot be examined. */
static int add_entry(struct assembly *assembly, const char *path, int folder, int copies)
{
    const struct string_list *hidden = assembly->overlay->hidden;
    const char *name = path_name(path);
    AUTO_FD int entry = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (entry < 0 || fstat(entry, &info) < 0)
        return entry < 0 && errno == EMFILE ? -EMFILE : 0;
    if (S_ISREG(info.st_mode))
        return add_file(assembly, path, entry, &info, copies);
    if (S_ISLNK(info.st_mode)) {
        char text[PATH_MAX] = "";
        bool failed =
            readlinkat(entry, "", text, sizeof text - 1) < 0 || symlinkat(text, copies, name) < 0;
        return failed ? -errno : 0;
    }
    if (!S_ISDIR(info.st_mode))
        return 0;
    int result = make_like(copies, name, &info);
    if (result < 0 || (hidden && string_list_contains(hidden, path)) ||
        layers_replace(assembly->overlay, path))
        return result;
    /* The copy of an empty folder is all of it, and saves a mount. */
    int listing = openat(entry, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (listing >= 0 && io_take_is_empty(listing) && !string_list_contains(&assembly->mounts, path))
        return 0;
    return add_inner_folder(assembly, path, entry);
}

/* The inner parts are mounted first, since the kernel warns of an upper folder that lies in one
 * which is in use. */
static int add_split(struct assembly *assembly, const char *path, int folder)
{
    AUTO_FD int copies = open_empty_folder();
    AUTO_DIR DIR *listing = copies < 0 ? NULL : opendir(fd_path(folder).text);
    if (!listing)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        AUTO_FREE char *inner = path_join(path, entry->d_name);
        int result = add_entry(assembly, inner, folder, copies);
        if (result < 0)
            return result;
    }
    return add_overlay(assembly, path, copies);
}

static int add_folder(struct assembly *assembly, const char *path, int folder)
{
    bool split = folder >= 0 &&
                 (holds_any(path, &assembly->mounts) || holds_any(path, assembly->overlay->hidden));
    return split ? add_split(assembly, path, folder) : add_overlay(assembly, path, folder);
}

static int list_mounts(const char *folder, struct string_list *mounts)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return -errno;
    /* A byte of a path may be written as four. */
    char line[8 * PATH_MAX];
    for (struct mntent entry; getmntent_r(table, &entry, line, sizeof line);)
        if (entry.mnt_dir[0] == '/' && path_within(entry.mnt_dir, folder))
            string_list_add(mounts, entry.mnt_dir);
    endmntent(table);
    return 0;
}

/* The outermost part is the last. */
static int attach_parts(const struct assembly *assembly)
{
    const struct overlay *overlay = assembly->overlay;
    size_t at = assembly->parts.count - 1;
    AUTO_FREE char *outermost = part_path(at);
    AUTO_FD int top = open(outermost, O_PATH | O_CLOEXEC);
    while (at--) {
        AUTO_FREE char *part = part_path(at);
        AUTO_FD int point =
            open_below(top, assembly->parts.items[at] + strlen(overlay->folder), O_PATH);
        if (point < 0)
            return point;
        if (sys_move_mount(AT_FDCWD, part, point, "", MOVE_MOUNT_T_EMPTY_PATH) < 0)
            return -errno;
    }
    const char *point = overlay->mount_point ?: overlay->folder;
    return sys_move_mount(top, "", AT_FDCWD, point, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

static int assemble(struct assembly *assembly)
{
    const struct overlay *overlay = assembly->overlay;
    AUTO_FD int folder = open_base(overlay, overlay->folder);
    int result = overlay->base ? 0 : list_mounts(overlay->folder, &assembly->mounts);
    if (result == 0 && folder < 0 && folder != -ENOENT)
        result = folder;
    return result ?: add_folder(assembly, overlay->folder, folder) ?: attach_parts(assembly);
}

int overlay_mount(const struct overlay *overlay, struct error *error)
{
    if (mount("tmpfs", STAGING, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700") < 0)
        return error_errno(error, errno, "cannot mount a tmpfs to prepare an overlay in");
    struct assembly assembly = { .overlay = overlay };
    int result = assemble(&assembly);
    string_list_release(&assembly.mounts);
    string_list_release(&assembly.parts);
    if (umount2(STAGING, MNT_DETACH) < 0 && result == 0)
        result = -errno;
    const char *cause = result == -ENODEV   ? "this kernel has no overlayfs"
                        : result == -EINVAL ? "overlayfs cannot use its file system, or the one "
                                              "that is to hold the changes"
                                            : strerror(-result);
    return result < 0 ? error_message(error, result, "cannot lay an overlay on %s: %s",
                                      overlay->folder, cause)
                      : 0;
}
