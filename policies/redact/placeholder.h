/* placeholder.h - the text that stands for a credential in a masked file. No I/O. Any thread.
 *
 * A placeholder is as long as its value, so that the masked copy has the size that stat reports for
 * the real file. Python's tarfile and many web servers read exactly that many bytes.
 *
 *   29 bytes or more   gatehouse-masked-9e8425495672, followed by zeros
 *   8 to 28 bytes      MASKED, followed by lower-case letters
 *
 * A shorter placeholder could not be told from other text, and one that went unrecognised would be
 * saved over its value. So a value of under 8 bytes gets 29. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

enum { PLACEHOLDER_LONG_LENGTH = 29 };

/* Appends a placeholder that follows from `seed`, for a value of that length. */
void placeholder_add(struct buffer *text, const char *seed, size_t value_length);

/* The length of the placeholder that a string starts with, or 0. A damaged one counts too. */
size_t placeholder_length(const char *text);

/* Whether the placeholder that a string starts with has a complete id. */
bool placeholder_is_whole(const char *text);

/* The first placeholder in `text` at or after `from`, or NULL. */
const char *placeholder_find(const struct buffer *text, const char *from);

bool placeholder_occurs_in(const struct buffer *text);
