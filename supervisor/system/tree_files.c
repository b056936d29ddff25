#include "supervisor/system/tree_files.h"

#include "share/base/io.h"

#include <fcntl.h>
#include <linux/openat2.h>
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
