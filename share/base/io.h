/* io.h - whole reads and writes, folders, and descriptors over sockets. All return -errno on
 * failure. Any thread. */
#pragma once

#include "share/base/buffer.h"

#include <sys/types.h>

/* Appends all that is left to read; -EFBIG once that is more than most bytes. */
int io_read_all(int fd, size_t most, struct buffer *out);
int io_read_file(int dir, const char *path, size_t most, struct buffer *out);

int io_write_all(int fd, const void *bytes, size_t size);

/* Creates or replaces the file's content. */
int io_write_file(int dir, const char *path, const void *bytes, size_t size, mode_t mode);

/* Like mkdir -p. */
int io_make_folders(const char *path, mode_t mode);

/* Like rm -rf: it follows no symlink, stays on one filesystem, and a missing path is no failure. */
int io_remove_tree(int dir, const char *path);

/* The path with symlinks resolved as far as it exists. The caller frees it. */
char *io_real_path(const char *path);

/* One message with one descriptor, or none where that is -1. A received one is close-on-exec. */
int io_send_fd(int socket, const void *bytes, size_t size, int fd);
ssize_t io_receive_fd(int socket, void *bytes, size_t size, int *fd);
