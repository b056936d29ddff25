/* arena.h - many small pieces of memory that are freed together. A zeroed struct is empty. One
 * thread at a time. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *newest;
    char *free;
    size_t left;
};

/* Zeroed, and aligned for pointers and 64-bit numbers. */
void *arena_new(struct arena *arena, size_t size);

/* With a NUL after the bytes. */
char *arena_copy(struct arena *arena, const void *bytes, size_t size);

/* NULL for NULL. */
char *arena_text(struct arena *arena, const char *text);

void arena_release(struct arena *arena);
