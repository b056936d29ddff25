/* table.h - a hash table from bytes to pointers. It copies keys and does not own values. A zeroed
 * struct is an empty table. The caller locks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table {
    struct table_entry **buckets;
    size_t size;
    size_t count;
};

struct table_cursor {
    size_t bucket;
    struct table_entry *next;
    const char *key; /* followed by a NUL */
    size_t key_size;
    void *value;
};

void *table_get(const struct table *table, const void *key, size_t size);

/* Both return the value that was there, or NULL. */
void *table_put(struct table *table, const void *key, size_t size, void *value);
void *table_remove(struct table *table, const void *key, size_t size);

/* for (struct table_cursor at = { 0 }; table_next(table, &at);) may remove the current entry. */
bool table_next(const struct table *table, struct table_cursor *cursor);

/* Empties the table, handing each value to release unless that is NULL. */
void table_release(struct table *table, void (*release)(void *value));

/* The same on every machine and in every release, and not cryptographic. */
uint64_t hash_bytes(const void *bytes, size_t size);
