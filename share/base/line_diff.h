/* line_diff.h - the difference between two texts, by lines. Any thread. */
#pragma once

#include "share/base/buffer.h"

/* mark is ' ', '-' or '+'; or '@' with no line, where equal lines are left out. A line comes
 * without its newline. */
typedef void line_diff_visit(char mark, const char *line, size_t length, void *data);

/* Visits the changed lines in order, with up to `context` equal lines around each change. The
 * difference is the shortest one, unless the changes span more than some 5,000 lines; the texts are
 * then first split at lines that occur exactly once in both. */
void line_diff(const struct buffer *old, const struct buffer *new, size_t context,
               line_diff_visit *visit, void *data);
