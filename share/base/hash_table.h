/* hash_table.h - a hash table from bytes to pointers. It copies keys and does not own values. A
 * zeroed struct is an empty table. The caller locks. Its hash is keyed, so a run cannot choose keys
 * that collide, and the order of iteration differs from process to process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "share/base/hash.h"

struct hash_table {
    struct hash_entry **buckets;
    size_t size;
    size_t count;
};

struct hash_cursor {
    size_t bucket;
    struct hash_entry *next;
    const char *key; /* followed by a NUL */
    size_t key_size;
    void *value;
};

void *hash_table_get(const struct hash_table *table, const void *key, size_t size);

/* Both return the value that was there, or NULL. */
void *hash_table_put(struct hash_table *table, const void *key, size_t size, void *value);
void *hash_table_remove(struct hash_table *table, const void *key, size_t size);

/* for (struct hash_cursor at = { 0 }; hash_table_next(table, &at);) may remove the current entry.
 */
bool hash_table_next(const struct hash_table *table, struct hash_cursor *cursor);

/* Empties the table, handing each value to release unless that is NULL. */
void hash_table_release(struct hash_table *table, void (*release)(void *value));
