#include "share/base/io.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int io_read_all(int fd, size_t most, struct buffer *out)
{
    for (size_t total = 0;;) {
        size_t room = total < 4096 ? 4096 : 65536;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_room(out, room), room));
        if (got <= 0)
            return got ? -errno : 0;
        buffer_resize(out, out->length + (size_t)got);
        total += (size_t)got;
        if (total > most)
            return -EFBIG;
    }
}

int io_read_file(int dir, const char *path, size_t most, struct buffer *out)
{
    AUTO_FD int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : io_read_all(fd, most, out);
}

int io_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));
        if (wrote < 0)
            return -errno;
        done += (size_t)wrote;
    }
    return 0;
}

int io_write_file(int dir, const char *path, const void *bytes, size_t size, mode_t mode)
{
    AUTO_FD int fd = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, mode);
    return fd < 0 ? -errno : io_write_all(fd, bytes, size);
}

int io_make_folders(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !strchr(path, '/'))
        return -errno;
    AUTO_FREE char *parent = path_parent(path);
    int result = io_make_folders(parent, mode);
    if (result < 0)
        return result;
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}

static int remove_below(int dir, const char *path, const dev_t *device)
{
    if (unlinkat(dir, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    AUTO_FD int pinned = openat(dir, path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat facts;
    if (pinned < 0 || fstat(pinned, &facts) < 0)
        return -errno;
    if (device && facts.st_dev != *device)
        return -EXDEV;
    AUTO_FREE char *link = string_format("/proc/self/fd/%d", pinned);
    if ((facts.st_mode & S_IRWXU) != S_IRWXU && chmod(link, S_IRWXU) < 0)
        return -errno;
    AUTO_DIR DIR *folder = opendir(link);
    if (!folder)
        return -errno;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        int result = remove_below(pinned, entry->d_name, &facts.st_dev);
        if (result < 0)
            return result;
    }
    return unlinkat(dir, path, AT_REMOVEDIR) < 0 ? -errno : 0;
}

int io_remove_tree(int dir, const char *path)
{
    return remove_below(dir, path, NULL);
}

/* One look-up tells that of most paths, where realpath takes one for each name. */
static bool has_no_symlink(const char *path)
{
    struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
    AUTO_FD int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd >= 0 || errno == ENOENT;
}

char *io_real_path(const char *path)
{
    if (*path == '/' && has_no_symlink(path))
        return path_clean("/", path);
    /* realpath reads every component, even of a path that turns out to be missing. */
    char *real = access(path, F_OK) == 0 ? realpath(path, NULL) : NULL;
    if (real || text_equal(path, "/") || text_equal(path, "."))
        return real ? real : string_copy(path);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real_parent = io_real_path(parent);
    return path_clean(real_parent, path_name(path));
}

union one_fd {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int io_send_fd(int socket, const void *bytes, size_t size, int fd)
{
    union one_fd control = { .space = { 0 } };
    struct iovec part = { (void *)bytes, size };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    if (fd >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), &fd, sizeof fd);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t io_receive_fd(int socket, void *bytes, size_t size, int *fd)
{
    union one_fd control = { .space = { 0 } };
    struct iovec part = { bytes, size };
    /* CMSG_LEN, because CMSG_SPACE's padding would admit a second descriptor. */
    struct msghdr message = { .msg_iov = &part,
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = CMSG_LEN(sizeof *fd) };
    *fd = -1;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (got < 0)
        return -errno;
    if (message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, control.space + CMSG_LEN(0), sizeof *fd);
    return got;
}
