#include "audit/undo/nofollow_fs.h"

#include "share/base/fs_magic.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/string_list.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

enum { PIN = O_PATH | O_NOFOLLOW | O_CLOEXEC, CHUNK = 32768 };

bool file_id_equal(const struct file_id *a, const struct file_id *b)
{
    return a->device == b->device && a->inode == b->inode && a->born_ns == b->born_ns;
}

bool file_stat_unwritten(const struct file_stat *a, const struct file_stat *b)
{
    return a->size == b->size && a->modified_ns == b->modified_ns;
}

/* A run can set a time that 64 bits of nanoseconds cannot hold. */
static int64_t nanoseconds(struct statx_timestamp time)
{
    const int64_t max = INT64_MAX / 1000000000 - 1;
    int64_t seconds = time.tv_sec > max ? max : time.tv_sec < -max ? -max : time.tv_sec;
    return seconds * 1000000000 + time.tv_nsec;
}

int nofollow_stat(int dir, const char *name, struct file_stat *info)
{
    struct statx got;
    *info = (struct file_stat){ 0 };
    if (statx(dir, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME,
              &got) < 0)
        return -errno;
    *info = (struct file_stat){
        .mode = got.stx_mode,
        .uid = got.stx_uid,
        .gid = got.stx_gid,
        .links = got.stx_nlink,
        .size = (int64_t)got.stx_size,
        .modified_ns = nanoseconds(got.stx_mtime),
        .identity = { makedev(got.stx_dev_major, got.stx_dev_minor), got.stx_ino,
                      got.stx_mask & STATX_BTIME ? nanoseconds(got.stx_btime) : 0 },
        .changed_ns = nanoseconds(got.stx_ctime),
        .allocated = (int64_t)got.stx_blocks * 512,
    };
    return 0;
}

int nofollow_grant_owner(int pinned, mode_t rights)
{
    struct stat st;
    if (fstat(pinned, &st) < 0 || S_ISLNK(st.st_mode) || (st.st_mode & rights) == rights ||
        chmod(fd_path(pinned).text, (st.st_mode & ALLPERMS) | rights) < 0)
        return -1;
    return (int)(st.st_mode & ALLPERMS);
}

void nofollow_restore_mode(int pinned, int mode)
{
    int saved = errno;
    if (mode >= 0)
        chmod(fd_path(pinned).text, (mode_t)mode);
    errno = saved;
}

static int pin_stepwise(const char *path)
{
    AUTO_FREE char *copy = string_copy(path);
    AUTO_FD int at = open("/", PIN);
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        int next = openat(at, name, PIN);
        if (next < 0 && errno == EACCES) {
            int mode = nofollow_grant_owner(at, S_IXUSR);
            next = openat(at, name, PIN);
            nofollow_restore_mode(at, mode);
        }
        if (next < 0)
            return -errno;
        fd_close(&at);
        at = next;
    }
    return fd_take(&at);
}

int nofollow_pin(const char *path, struct file_stat *info)
{
    struct open_how how = { .flags = PIN, .resolve = RESOLVE_NO_SYMLINKS };
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (fd < 0)
        fd = errno == ENOENT ? -ENOENT : pin_stepwise(path);
    if (info && fd < 0)
        *info = (struct file_stat){ 0 };
    else if (info)
        nofollow_stat(fd, "", info);
    return fd;
}

struct file_stat nofollow_stat_path(const char *path)
{
    struct file_stat info;
    int fd = nofollow_pin(path, &info);
    fd_close(&fd);
    return info;
}

int nofollow_reopen(int pinned, int flags)
{
    if (pinned < 0)
        return pinned;
    flags |= O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int fd = open(fd_path(pinned).text, flags);
    if (fd < 0 && errno == EACCES) {
        int mode = nofollow_grant_owner(pinned, S_IRUSR | (flags & O_ACCMODE ? S_IWUSR : 0));
        fd = open(fd_path(pinned).text, flags);
        nofollow_restore_mode(pinned, mode);
    }
    return fd < 0 ? -errno : fd;
}

/* The kernel grants a read lease only while the file is not open for writing anywhere, which
 * includes mappings and descriptors in flight on a socket. An open during the lease sends us a
 * signal, so SIGURG is chosen, which is ignored by default. */
enum writers nofollow_writers(int fd)
{
    if (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0) {
        /* NFS and SMB also give EAGAIN where the server has delegated nothing. */
        struct statfs fs;
        bool local = errno == EAGAIN && fstatfs(fd, &fs) == 0 && fs.f_type != NFS_SUPER_MAGIC &&
                     fs.f_type != CIFS_SUPER_MAGIC && fs.f_type != SMB2_SUPER_MAGIC;
        return local ? WRITERS_SOME : WRITERS_UNKNOWN;
    }
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return WRITERS_NONE;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
    if (lseek(to, start, SEEK_SET) < 0)
        return -errno;
    while (start < end) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendfile(to, from, &start, (size_t)(end - start)));
        if (sent <= 0)
            return sent ? -errno : 0;
    }
    return 0;
}

int nofollow_copy(int from, int to)
{
    if (ioctl(to, FICLONE, from) == 0)
        return 0;
    off_t size = lseek(from, 0, SEEK_END);
    if (size < 0)
        return -errno;
    for (off_t end = 0; end < size;) {
        off_t start = lseek(from, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            return ftruncate(to, size) < 0 ? -errno : 0;
        end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
        int result = end < 0 ? -errno : copy_range(from, to, start, end < size ? end : size);
        if (result < 0)
            return result;
    }
    return 0;
}

bool nofollow_same_content(int a, int b)
{
    struct stat first, second;
    if (fstat(a, &first) < 0 || fstat(b, &second) < 0 || first.st_size != second.st_size)
        return false;
    AUTO_FREE char *bytes = memory_resize(NULL, 2, CHUNK);
    for (off_t at = 0; at < first.st_size;) {
        ssize_t got = pread(a, bytes, CHUNK, at);
        if (got <= 0 || pread(b, bytes + CHUNK, (size_t)got, at) != got ||
            memcmp(bytes, bytes + CHUNK, (size_t)got) != 0)
            return false;
        at += got;
    }
    return true;
}

char *nofollow_link_text(int pinned)
{
    char text[PATH_MAX];
    ssize_t length = readlinkat(pinned, "", text, sizeof text);
    return length < 0 ? NULL : memory_copy(text, (size_t)length);
}

/* Only user attributes and ACLs: the system assigns the labels in security.*. */
static void list_xattrs(const char *path, struct string_list *names)
{
    ssize_t size = listxattr(path, NULL, 0);
    if (size <= 0)
        return;
    AUTO_FREE char *list = memory_new((size_t)size + 1);
    size = listxattr(path, list, (size_t)size);
    for (const char *name = list; name < list + size; name += strlen(name) + 1)
        if (text_starts(name, "user.") || text_starts(name, "system.posix_acl_"))
            string_list_add(names, name);
}

void nofollow_get_xattrs(int pinned, struct buffer *block)
{
    struct fd_path path = fd_path(pinned);
    AUTO_STRINGS struct string_list names = { 0 };
    list_xattrs(path.text, &names);
    if (!names.count)
        return;
    AUTO_FREE char *value = memory_resize(NULL, 1, XATTR_SIZE_MAX);
    int mode = nofollow_grant_owner(pinned, S_IRUSR);
    for (size_t i = 0; i < names.count; i++) {
        ssize_t size = getxattr(path.text, names.items[i], value, XATTR_SIZE_MAX);
        if (size < 0)
            continue;
        buffer_add_format(block, "%s%c%zd%c", names.items[i], 0, size, 0);
        buffer_add(block, value, (size_t)size);
    }
    nofollow_restore_mode(pinned, mode);
}

static int add_xattrs(const char *path, const struct buffer *block)
{
    const char *name = buffer_text(block), *end = name + block->length;
    while (name < end) {
        const char *digits = name + strlen(name) + 1;
        const char *value = digits < end ? digits + strlen(digits) + 1 : end + 1;
        size_t size = value <= end ? strtoul(digits, NULL, 10) : 0;
        if (value > end || size > (size_t)(end - value))
            return -EBADMSG;
        if (setxattr(path, name, value, size, 0) < 0)
            return -errno;
        name = value + size;
    }
    return 0;
}

int nofollow_set_xattrs(int pinned, const struct buffer *block)
{
    struct fd_path path = fd_path(pinned);
    AUTO_STRINGS struct string_list names = { 0 };
    list_xattrs(path.text, &names);
    if (!names.count && !block->length)
        return 0;
    int mode = nofollow_grant_owner(pinned, S_IWUSR);
    for (size_t i = 0; i < names.count; i++)
        removexattr(path.text, names.items[i]);
    int result = add_xattrs(path.text, block);
    nofollow_restore_mode(pinned, mode);
    return result;
}

int nofollow_list(int pinned, struct string_list *names)
{
    int fd = nofollow_reopen(pinned, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    AUTO_DIR DIR *folder = fdopendir(fd);
    if (!folder) {
        fd_close(&fd);
        return -errno;
    }
    for (struct dirent *entry; (entry = readdir(folder));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            string_list_add(names, entry->d_name);
    return 0;
}

void nofollow_children(const char *folder, struct string_list *paths)
{
    AUTO_FD int pinned = nofollow_pin(folder, NULL);
    AUTO_STRINGS struct string_list names = { 0 };
    nofollow_list(pinned, &names);
    for (size_t i = 0; i < names.count; i++)
        string_list_give(paths, path_join(folder, names.items[i]));
}

int nofollow_walk(const char *folder,
                  int (*visit)(const char *path, const struct file_stat *info, void *data),
                  void *data)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    string_list_add(&folders, folder);
    for (size_t next = 0; next < folders.count; next++) {
        AUTO_FD int pinned = nofollow_pin(folders.items[next], NULL);
        AUTO_STRINGS struct string_list names = { 0 };
        nofollow_list(pinned, &names);
        for (size_t i = 0; i < names.count; i++) {
            AUTO_FREE char *path = path_join(folders.items[next], names.items[i]);
            struct file_stat info;
            if (nofollow_stat(pinned, names.items[i], &info) == -EACCES)
                info = nofollow_stat_path(path);
            int result = info.mode ? visit(path, &info, data) : 1;
            if (result < 0)
                return result;
            if (result == 0 && S_ISDIR(info.mode))
                string_list_give(&folders, TAKE(path));
        }
    }
    return 0;
}
