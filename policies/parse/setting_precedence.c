#include "policies/parse/setting_precedence.h"

#include "share/base/memory.h"

#include <string.h>

struct claim *claim(struct builder *builder, const char *setting, const char *name, size_t index)
{
    unsigned rank = builder->line->layer << 8 | builder->line->depth;
    AUTO_BUFFER struct buffer key = { 0 };
    buffer_add(&key, setting, strlen(setting) + 1);
    buffer_add_text(&key, name);
    struct claim *held = hash_table_get(&builder->claims, key.data, key.length);
    if (!held) {
        held = builder_new(builder, sizeof *held);
        *held = (struct claim){ rank, index, false };
        hash_table_put(&builder->claims, key.data, key.length, held);
        return held;
    }
    if (held->rank < rank)
        return NULL;
    held->tied = held->rank == rank;
    held->rank = rank;
    return held;
}

void *claim_element(struct builder *builder, const char *setting, const char *name, void *array,
                    size_t *count, size_t size)
{
    const struct claim *held = claim(builder, setting, name, *count);
    char **elements = array;
    if (held && held->index == *count) {
        *elements = memory_resize(*elements, ++*count, size);
        memset(*elements + held->index * size, 0, size);
    }
    return held ? *elements + held->index * size : NULL;
}
