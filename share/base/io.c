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

/* Each level of the recursion takes descriptors and stack. A folder that lies deeper is moved up
 * into the tree's top, and removed from there. */
enum { MAX_REMOVAL_DEPTH = 64 };

struct tree_removal {
    int top;
    dev_t device;
    unsigned moved;
};

static int move_to_top(struct tree_removal *removal, int dir, const char *path)
{
    for (;;) {
        char name[32];
        snprintf(name, sizeof name, "deep.%u", removal->moved++);
        if (renameat(dir, path, removal->top, name) == 0)
            return 0;
        if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR)
            return -errno;
    }
}

static int remove_below(struct tree_removal *removal, int dir, const char *path, int depth);

static int remove_entries(struct tree_removal *removal, int pinned, int depth)
{
    AUTO_DIR DIR *folder = opendir(fd_path(pinned).text);
    if (!folder)
        return -errno;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        int result = remove_below(removal, pinned, entry->d_name, depth + 1);
        if (result < 0)
            return result;
    }
    return 0;
}

static int remove_below(struct tree_removal *removal, int dir, const char *path, int depth)
{
    if (unlinkat(dir, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    AUTO_FD int pinned = openat(dir, path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (pinned < 0 || fstat(pinned, &info) < 0)
        return -errno;
    if (!depth)
        *removal = (struct tree_removal){ pinned, info.st_dev, 0 };
    if (info.st_dev != removal->device)
        return -EXDEV;
    if ((info.st_mode & S_IRWXU) != S_IRWXU && chmod(fd_path(pinned).text, S_IRWXU) < 0)
        return -errno;
    if (depth == MAX_REMOVAL_DEPTH)
        return move_to_top(removal, dir, path);
    int result;
    unsigned moved;
    do {
        moved = removal->moved;
        result = remove_entries(removal, pinned, depth);
    } while (result == 0 && !depth && moved != removal->moved);
    return result ?: unlinkat(dir, path, AT_REMOVEDIR) < 0 ? -errno : 0;
}

int io_remove_tree(int dir, const char *path)
{
    return remove_below(&(struct tree_removal){ 0 }, dir, path, 0);
}

/* A single openat2 shows that most paths have no symlink, whereas realpath makes a call for each
 * component. */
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

struct fd_path fd_path(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int io_reopen_nonblocking(int fd)
{
    int again = open(fd_path(fd).text, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return again < 0 ? -errno : again;
}

union passed_fds {
    struct cmsghdr header;
    char space[CMSG_SPACE(IO_MAX_FDS * sizeof(int))];
};

int io_send_fds(int socket, const void *bytes, size_t size, const int *fds, size_t count)
{
    union passed_fds control = { .space = { 0 } };
    struct iovec part = { (void *)bytes, size };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    if (count) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
        control.header.cmsg_len = CMSG_LEN(count * sizeof *fds);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), fds, count * sizeof *fds);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t io_receive_fds(int socket, void *bytes, size_t size, int *fds, size_t *count)
{
    union passed_fds control = { .space = { 0 } };
    struct iovec part = { bytes, size };
    /* CMSG_LEN, because CMSG_SPACE's padding could admit one descriptor too many. */
    struct msghdr message = { .msg_iov = &part,
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = CMSG_LEN(*count * sizeof *fds) };
    *count = 0;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (got < 0)
        return -errno;
    if (message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS) {
        *count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof *fds;
        memcpy(fds, control.space + CMSG_LEN(0), *count * sizeof *fds);
    }
    return got;
}

int io_send_fd(int socket, const void *bytes, size_t size, int fd)
{
    return io_send_fds(socket, bytes, size, &fd, fd >= 0);
}

ssize_t io_receive_fd(int socket, void *bytes, size_t size, int *fd)
{
    size_t count = 1;
    *fd = -1;
    return io_receive_fds(socket, bytes, size, fd, &count);
}

bool io_take_is_empty(int folder)
{
    AUTO_DIR DIR *entries = fdopendir(folder);
    if (!entries)
        close(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return false;
    return entries;
}
