#include "supervisor/known/known_folder.h"

#include "share/base/digest.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

enum { KEY_DIGITS = 32, LOCK_RETRY_MS = 2 };

char *known_folder_parent(void)
{
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    return path_join(state, "known");
}

/* A broker thread has the umask of the last process that it served, hence the chmod calls. */
int known_folder_make(int dir, const char *path)
{
    if (mkdirat(dir, path, S_IRWXU) < 0)
        return errno == EEXIST ? 0 : -errno;
    return fchmodat(dir, path, S_IRWXU, 0) < 0 ? -errno : 0;
}

static int create_file(int folder, const char *name, int flags)
{
    AUTO_FD int fd = openat(folder, name, flags | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) < 0 ? -errno : fd_take(&fd);
}

static char *first_line(const char *name)
{
    return string_format("gatehouse %s 1\n", name);
}

int known_folder_read(int folder, const char *name, size_t max_bytes, struct buffer *body)
{
    AUTO_FREE char *header = first_line(name);
    AUTO_BUFFER struct buffer text = { 0 };
    int result = io_read_file(folder, name, strlen(header) + max_bytes, &text);
    if (result < 0)
        return result;
    if (!text_starts(buffer_text(&text), header))
        return -EPROTO;
    buffer_add(body, text.data + strlen(header), text.length - strlen(header));
    return 0;
}

int known_folder_write_raw(int folder, const char *name, const char *text)
{
    AUTO_FREE char *temporary = string_format("%s.%d", name, gettid());
    AUTO_FD int fd = create_file(folder, temporary, O_WRONLY | O_TRUNC);
    int result = fd < 0 ? fd : io_write_all(fd, text, strlen(text));
    if (result == 0 && (fsync(fd) < 0 || renameat(folder, temporary, folder, name) < 0))
        result = -errno;
    if (result < 0)
        unlinkat(folder, temporary, 0);
    return result ?: fsync(folder) < 0 ? -errno : 0;
}

int known_folder_write(int folder, const char *name, const struct buffer *body)
{
    AUTO_FREE char *header = first_line(name);
    AUTO_FREE char *text = string_format("%s%s", header, buffer_text(body));
    return known_folder_write_raw(folder, name, text);
}

static int name_project(int folder, const char *root)
{
    if (faccessat(folder, "project", F_OK, 0) == 0)
        return 0;
    AUTO_BUFFER struct buffer body = { 0 };
    buffer_add_format(&body, "%s\n", root);
    return known_folder_write(folder, "project", &body);
}

int known_folder_open(const char *root, bool create)
{
    AUTO_FREE char *parent = known_folder_parent();
    AUTO_FREE char *path =
        string_format("%s/%.*s", parent, KEY_DIGITS, sha256_hex(root, strlen(root)).text);
    int result =
        create ? known_folder_make(AT_FDCWD, parent) ?: known_folder_make(AT_FDCWD, path) : 0;
    if (result < 0)
        return result;
    AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    result = create ? name_project(folder, root) : 0;
    return result ?: fd_take(&folder);
}

/* Each lock is one byte of the file `lock`. Open file description locks also exclude the other
 * threads of a process. */
static struct flock lock_range(enum known_lock lock, short type)
{
    return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_start = lock, .l_len = 1 };
}

int known_folder_lock(int folder, enum known_lock lock, int timeout_ms)
{
    AUTO_FD int fd = create_file(folder, "lock", O_RDWR);
    if (fd < 0)
        return fd;
    struct flock range = lock_range(lock, lock == KNOWN_LOCK_CHANGING ? F_RDLCK : F_WRLCK);
    /* F_OFD_SETLKW has no timeout, and the holder may have been stopped. */
    for (int64_t deadline_ms = clock_steady_ms() + timeout_ms;
         fcntl(fd, F_OFD_SETLK, &range) < 0;) {
        if (errno != EAGAIN && errno != EACCES)
            return -errno;
        if (clock_steady_ms() >= deadline_ms)
            return -ETIMEDOUT;
        poll(NULL, 0, LOCK_RETRY_MS);
    }
    return fd_take(&fd);
}

bool known_folder_is_locked(int folder, enum known_lock lock)
{
    AUTO_FD int fd = openat(folder, "lock", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT;
    struct flock range = lock_range(lock, F_WRLCK);
    return fcntl(fd, F_OFD_GETLK, &range) < 0 || range.l_type != F_UNLCK;
}

static bool project_is_gone(int parent, const char *name)
{
    AUTO_FD int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_BUFFER struct buffer root = { 0 };
    if (folder < 0 || known_folder_read(folder, "project", PATH_MAX, &root) < 0 || !root.length)
        return false;
    buffer_resize(&root, root.length - 1);
    return access(root.data, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR) &&
           !known_folder_is_locked(folder, KNOWN_LOCK_CHANGING);
}

void known_folder_prune(void)
{
    AUTO_FREE char *path = known_folder_parent();
    AUTO_DIR DIR *parent = opendir(path);
    for (const struct dirent *entry; parent && (entry = readdir(parent));)
        if (entry->d_name[0] != '.' && project_is_gone(dirfd(parent), entry->d_name))
            io_remove_tree(dirfd(parent), entry->d_name);
}
