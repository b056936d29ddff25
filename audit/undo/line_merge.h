/* line_merge.h - counts and merges changes to a text file, by lines. Any thread. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

/* Reads a descriptor from its start. Returns false if that is negative, or the file is binary or
 * over 4 MiB. */
bool line_merge_read(int fd, struct buffer *text);

struct line_counts {
    bool known;
    int64_t added;
    int64_t removed;
};

struct line_counts line_merge_count(const struct buffer *old, const struct buffer *new);

/* Appends base with the changes that lead to `ours` and those that lead to `theirs`. Returns 0, or
 * the number of the line in `ours` where both change the same lines in different ways. Unlike in
 * git, changes to neighbouring lines are no conflict. */
size_t line_merge(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs,
                  struct buffer *out);
