#include "supervisor/system/tree_files.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int tree_files_open(const char *tree, const char *path)
{
    AUTO_FD int root = open(tree, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                            .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS };
    long fd = root < 0 ? -1 : syscall(SYS_openat2, root, path, &how, sizeof how);
    return fd < 0 ? -errno : (int)fd;
}

bool tree_files_has_folder(const char *tree, const char *path)
{
    AUTO_FD int fd = tree_files_open(tree, path);
    struct stat info;
    return fd >= 0 && fstat(fd, &info) == 0 && S_ISDIR(info.st_mode);
}

int tree_files_read(const char *tree, const char *path, size_t most, struct buffer *out)
{
    AUTO_FD int fd = tree_files_open(tree, path);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return fd < 0 ? fd : -errno;
    return S_ISREG(info.st_mode) ? io_read_file(AT_FDCWD, fd_path(fd).text, most, out) : -EINVAL;
}

int tree_files_read_topmost(const struct string_list *trees, const char *path, size_t most,
                            struct buffer *out)
{
    int result = -ENOENT;
    for (size_t i = 0; result == -ENOENT && i < trees->count; i++)
        result = tree_files_read(trees->items[i], path, most, out);
    return result;
}

/* A folder's mode shows in the run, so it does not depend on the user's umask. */
static int make_folder(const char *path)
{
    int result = mkdir(path, S_IRWXU) < 0 ? -errno : 0;
    if (result == -ENOENT) {
        AUTO_FREE char *parent = path_parent(path);
        result = make_folder(parent) ?: mkdir(path, S_IRWXU) < 0 ? -errno : 0;
    }
    if (result == 0 && chmod(path, 0755) < 0)
        return -errno;
    return result == -EEXIST ? 0 : result;
}

int tree_files_make_folder(const char *tree, const char *path)
{
    AUTO_FREE char *whole = string_format("%s%s", tree, path);
    return make_folder(whole);
}

int tree_files_write(const char *tree, const char *path, const char *text, mode_t mode)
{
    AUTO_FREE char *whole = string_format("%s%s", tree, path);
    AUTO_FREE char *parent = path_parent(whole);
    int result = make_folder(parent) ?: io_write_file(AT_FDCWD, whole, text, strlen(text), 0600);
    return result ?: chmod(whole, mode) < 0 ? -errno : 0;
}

int tree_files_symlink(const char *tree, const char *path, const char *target)
{
    AUTO_FREE char *whole = string_format("%s%s", tree, path);
    AUTO_FREE char *parent = path_parent(whole);
    return make_folder(parent) ?: symlink(target, whole) < 0 ? -errno : 0;
}
