/* text.h - makes a run's bytes safe to show. Any thread. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The length of the UTF-8 character at the start of bytes, or 0 if there is none. It does not
 * depend on the locale, so that what is stored and sent does not either. */
size_t text_decode(const char *bytes, size_t size, uint32_t *character);

/* Control characters, bidi marks and characters that show as nothing. */
bool text_is_unsafe(uint32_t character);

/* Appends bytes with unsafe characters and bad UTF-8 as escapes: \n, \t, \r, \xNN, \u{N}.
 * With ascii, every character beyond ASCII is escaped too. */
void text_add_safe(struct buffer *out, const char *bytes, size_t size, bool ascii);

/* The same for a string. The caller frees the result. */
char *text_safe(const char *text);

/* Bytes to valid UTF-8 and back, without loss: a bad byte or NUL becomes \xNN, and a backslash that
 * would read as such an escape becomes \x5c. All else stays as it is. */
void text_add_escaped(struct buffer *out, const char *bytes, size_t size);
void text_add_unescaped(struct buffer *out, const char *text, size_t size);

static inline bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool text_starts(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool text_ends(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}
