/* tree_files.h - reads single files of a tree that mirrors absolute paths, such as a layer or an
 * image. No symlink is followed, so the tree may be a run's. Failures are -errno. Any thread. */
#pragma once

#include "share/base/string_list.h"

/* An O_PATH descriptor; -ELOOP or -ENOTDIR where a folder on the way is something else. */
int tree_files_open(const char *tree, const char *path);
bool tree_files_has_folder(const char *tree, const char *path);

/* Appends a regular file's content; -EINVAL for any other kind, such as a whiteout. */
int tree_files_read(const char *tree, const char *path, size_t most, struct buffer *out);

/* The same from the first of the trees that has anything at that path. */
int tree_files_read_topmost(const struct string_list *trees, const char *path, size_t most,
                            struct buffer *out);
