#include "share/base/hash_table.h"

#include "share/base/memory.h"

#include <stdlib.h>
#include <string.h>

struct hash_entry {
    struct hash_entry *next;
    uint64_t hash;
    void *value;
    size_t size;
    char key[];
};

static struct hash_entry **find(const struct hash_table *table, uint64_t hash, const void *key,
                                size_t size)
{
    struct hash_entry **link = &table->buckets[hash & (table->size - 1)];
    while (*link &&
           ((*link)->hash != hash || (*link)->size != size || memcmp((*link)->key, key, size) != 0))
        link = &(*link)->next;
    return link;
}

static void grow(struct hash_table *table)
{
    size_t size = table->size ? table->size * 2 : 8;
    struct hash_entry **buckets = memory_new(size * sizeof(void *));
    for (size_t i = 0; i < table->size; i++)
        while (table->buckets[i]) {
            struct hash_entry *entry = table->buckets[i];
            table->buckets[i] = entry->next;
            entry->next = buckets[entry->hash & (size - 1)];
            buckets[entry->hash & (size - 1)] = entry;
        }
    free(table->buckets);
    table->buckets = buckets;
    table->size = size;
}

void *hash_table_get(const struct hash_table *table, const void *key, size_t size)
{
    struct hash_entry *entry = table->count ? *find(table, keyed_hash(key, size), key, size) : NULL;
    return entry ? entry->value : NULL;
}

void *hash_table_put(struct hash_table *table, const void *key, size_t size, void *value)
{
    if (table->count >= table->size)
        grow(table);
    uint64_t hash = keyed_hash(key, size);
    struct hash_entry **link = find(table, hash, key, size);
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

void *hash_table_remove(struct hash_table *table, const void *key, size_t size)
{
    if (!table->count)
        return NULL;
    struct hash_entry **link = find(table, keyed_hash(key, size), key, size);
    struct hash_entry *entry = *link;
    if (!entry)
        return NULL;
    void *value = entry->value;
    *link = entry->next;
    table->count--;
    free(entry);
    return value;
}

bool hash_table_next(const struct hash_table *table, struct hash_cursor *cursor)
{
    while (!cursor->next && cursor->bucket < table->size)
        cursor->next = table->buckets[cursor->bucket++];
    struct hash_entry *entry = cursor->next;
    if (!entry)
        return false;
    cursor->next = entry->next;
    cursor->key = entry->key;
    cursor->key_size = entry->size;
    cursor->value = entry->value;
    return true;
}

void hash_table_release(struct hash_table *table, void (*release)(void *value))
{
    for (size_t i = 0; i < table->size; i++)
        while (table->buckets[i]) {
            struct hash_entry *entry = table->buckets[i];
            table->buckets[i] = entry->next;
            if (release)
                release(entry->value);
            free(entry);
        }
    free(table->buckets);
    *table = (struct hash_table){ 0 };
}
