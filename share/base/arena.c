#include "share/base/arena.h"

#include "share/base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* AddressSanitizer sees an overrun only where each piece is a block of its own. */
#ifdef __SANITIZE_ADDRESS__
enum { FIRST_BLOCK = 0, LATER_BLOCK = 0 };
#else
enum { FIRST_BLOCK = 1000, LATER_BLOCK = 8000 };
#endif

struct arena_block {
    struct arena_block *older;
    uint64_t pieces[];
};

static void *take(struct arena *arena, size_t size)
{
    size = (size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
    if (size > arena->left || !arena->newest) {
        size_t usual = arena->newest ? LATER_BLOCK : FIRST_BLOCK;
        size_t room = size > usual ? size : usual;
        struct arena_block *block = memory_resize(NULL, 1, sizeof *block + room);
        block->older = arena->newest;
        *arena = (struct arena){ block, (char *)block->pieces, room };
    }
    arena->free += size;
    arena->left -= size;
    return arena->free - size;
}

void *arena_new(struct arena *arena, size_t size)
{
    return memset(take(arena, size), 0, size);
}

char *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    char *copy = take(arena, size + 1);
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *arena_text(struct arena *arena, const char *text)
{
    return text ? arena_copy(arena, text, strlen(text)) : NULL;
}

void arena_release(struct arena *arena)
{
    for (struct arena_block *block = arena->newest, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *arena = (struct arena){ 0 };
}
