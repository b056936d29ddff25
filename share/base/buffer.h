/* buffer.h - growing bytes, always followed by a NUL. A zeroed struct is an empty buffer. */
#pragma once

#include "share/base/cleanup.h"

#include <stddef.h>

struct buffer {
    char *data; /* NULL until something is added */
    size_t length;
    size_t capacity;
};

#define AUTO_BUFFER AUTO(buffer_release)

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_byte(struct buffer *buffer, char byte);
void buffer_add_format(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Makes room for size more bytes and returns it; buffer_resize then says how many were filled. */
char *buffer_room(struct buffer *buffer, size_t size);
void buffer_resize(struct buffer *buffer, size_t length);

/* Removes bytes from the front. */
void buffer_drop(struct buffer *buffer, size_t size);

/* Neither returns NULL. buffer_take leaves the buffer empty, and the caller frees the text. */
const char *buffer_text(const struct buffer *buffer);
char *buffer_take(struct buffer *buffer);

void buffer_release(struct buffer *buffer);
