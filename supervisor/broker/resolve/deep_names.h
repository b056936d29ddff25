/* deep_names.h - the paths of folders that lie deeper than PATH_MAX, which the kernel will not
 * tell. Any thread. */
#pragma once

#include "share/base/buffer.h"

struct deep_names;

/* root is the run's root directory, and must outlive the result. */
struct deep_names *deep_names_new(int root);

/* Fills an empty buffer. -ENAMETOOLONG past the limits of depth and length, or for no folder. */
int deep_names_find(struct deep_names *names, int folder, struct buffer *path);
