#include "share/base/table.h"

#include "share/base/memory.h"

#include <stdlib.h>
#include <string.h>

struct table_entry {
    struct table_entry *next;
    uint64_t hash;
    void *value;
    size_t size;
    char key[];
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    const char *at = bytes;
    uint64_t hash = mix(0, size);
    uint64_t word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | (unsigned char)at[size - 1];
    return mix(mix(hash, word), 0);
}

static struct table_entry **find(const struct table *table, uint64_t hash, const void *key,
                                 size_t size)
{
    struct table_entry **link = &table->buckets[hash & (table->size - 1)];
    while (*link &&
           ((*link)->hash != hash || (*link)->size != size || memcmp((*link)->key, key, size) != 0))
        link = &(*link)->next;
    return link;
}

static void grow(struct table *table)
{
    size_t size = table->size ? table->size * 2 : 8;
    struct table_entry **buckets = memory_new(size * sizeof(void *));
    for (size_t i = 0; i < table->size; i++)
        while (table->buckets[i]) {
            struct table_entry *entry = table->buckets[i];
            table->buckets[i] = entry->next;
            entry->next = buckets[entry->hash & (size - 1)];
            buckets[entry->hash & (size - 1)] = entry;
        }
    free(table->buckets);
    table->buckets = buckets;
    table->size = size;
}

void *table_get(const struct table *table, const void *key, size_t size)
{
    struct table_entry *entry =
        table->count ? *find(table, hash_bytes(key, size), key, size) : NULL;
    return entry ? entry->value : NULL;
}

void *table_put(struct table *table, const void *key, size_t size, void *value)
{
    if (table->count >= table->size)
        grow(table);
    uint64_t hash = hash_bytes(key, size);
    struct table_entry **link = find(table, hash, key, size);
    if (!*link) {
        *link = memory_new(sizeof **link + size + 1);
        (*link)->hash = hash;
        (*link)->size = size;
        memcpy((*link)->key, key, size);
        table->count++;
    }
    void *old = (*link)->value;
    (*link)->value = value;
    return old;
}

void *table_remove(struct table *table, const void *key, size_t size)
{
    if (!table->count)
        return NULL;
    struct table_entry **link = find(table, hash_bytes(key, size), key, size);
    struct table_entry *entry = *link;
    if (!entry)
        return NULL;
    void *value = entry->value;
    *link = entry->next;
    table->count--;
    free(entry);
    return value;
}

bool table_next(const struct table *table, struct table_cursor *cursor)
{
    while (!cursor->next && cursor->bucket < table->size)
        cursor->next = table->buckets[cursor->bucket++];
    struct table_entry *entry = cursor->next;
    if (!entry)
        return false;
    cursor->next = entry->next;
    cursor->key = entry->key;
    cursor->key_size = entry->size;
    cursor->value = entry->value;
    return true;
}

void table_release(struct table *table, void (*release)(void *value))
{
    for (size_t i = 0; i < table->size; i++)
        while (table->buckets[i]) {
            struct table_entry *entry = table->buckets[i];
            table->buckets[i] = entry->next;
            if (release)
                release(entry->value);
            free(entry);
        }
    free(table->buckets);
    *table = (struct table){ 0 };
}
