/* tree_files.h - single files in a tree that mirrors absolute paths, such as a layer or an image.
 * Each `path` is absolute, and each result 0 or -errno. Any thread. */
#pragma once

#include "share/base/string_list.h"

#include <sys/types.h>

/* These follow no symlink, so the tree may be a run's or an image's. */

/* An O_PATH descriptor; -ELOOP or -ENOTDIR where a folder on the way is something else. */
int tree_files_open(const char *tree, const char *path);
bool tree_files_has_folder(const char *tree, const char *path);

/* Appends a regular file's content; -EINVAL for any other kind, such as a whiteout. */
int tree_files_read(const char *tree, const char *path, size_t most, struct buffer *out);

/* The same from the first of the trees that has anything at that path. */
int tree_files_read_topmost(const struct string_list *trees, const char *path, size_t most,
                            struct buffer *out);

/* These are for a tree that gatehouse alone writes. They make the tree and the folders on the way.
 */
int tree_files_make_folder(const char *tree, const char *path);
int tree_files_write(const char *tree, const char *path, const char *text, mode_t mode);
int tree_files_symlink(const char *tree, const char *path, const char *target);
