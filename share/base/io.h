/* io.h - whole reads and writes, folders, and descriptors over sockets. All return -errno on
 * failure. Any thread. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>
#include <sys/types.h>

/* Appends all that is left to read; -EFBIG if that is more than `most` bytes. */
int io_read_all(int fd, size_t most, struct buffer *out);
int io_read_file(int dir, const char *path, size_t most, struct buffer *out);

int io_write_all(int fd, const void *bytes, size_t size);

/* Creates or replaces the file's content. */
int io_write_file(int dir, const char *path, const void *bytes, size_t size, mode_t mode);

/* Like mkdir -p. */
int io_make_folders(const char *path, mode_t mode);

/* Like rm -rf: it follows no symlink, stays on one filesystem, and a missing path is no failure. */
int io_remove_tree(int dir, const char *path);

/* Whether an open folder has no entries. It closes the descriptor. */
bool io_take_is_empty(int folder);

/* The path with symlinks resolved as far as it exists. The caller frees it. */
char *io_real_path(const char *path);

/* /proc/self/fd/N. Opening it reaches the same file, whatever has happened to its path. Returned by
 * value, so that `fd_path(fd).text` can be an argument. */
struct fd_path {
    char text[32];
};
struct fd_path fd_path(int fd);

/* Opens the pipe or terminal again, for writing without blocking. O_NONBLOCK on fd itself would
 * also change it for every process that shares it. */
int io_reopen_nonblocking(int fd);

enum { IO_MAX_FDS = 4 };

/* One message with up to IO_MAX_FDS descriptors. For the receiver, *count is the capacity of fds on
 * entry, and the number received on return. They are close-on-exec. */
int io_send_fds(int socket, const void *bytes, size_t size, const int *fds, size_t count);
ssize_t io_receive_fds(int socket, void *bytes, size_t size, int *fds, size_t *count);

/* The same with one descriptor, or none where that is -1. */
int io_send_fd(int socket, const void *bytes, size_t size, int fd);
ssize_t io_receive_fd(int socket, void *bytes, size_t size, int *fd);
