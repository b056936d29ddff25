/* counted_list.h - lists of JSON objects with one item per key, so that repeats can be counted.
 * To bound memory, all but a few hundred items are in a temporary database, the spill, which
 * SQLite moves to an unlinked file once it outgrows its cache. Errors are sticky: after one
 * there are no items, and spill_check reports it. One thread at a time per spill. */
#pragma once

#include "share/base/error.h"
#include "share/base/json.h"

enum { MAX_TALLIED = 20000 };

struct spill;

struct spill *spill_open(void);
int spill_check(struct spill *spill, struct error *error);
void spill_close(struct spill *spill);

struct tally {
    struct spill *spill;
    int64_t id;
    size_t count;
    int64_t omitted; /* times that there was no room for an item */
};

struct tally counted_list_new(struct spill *spill);

/* The item whose key is the given texts, which end with NULL. It may be modified until the next
 * call on any list of the same spill. A new item is empty; NULL if the list is full. */
struct json_object *counted_list_item(struct tally *list, ...) __attribute__((sentinel));

/* The same for a key of one text, but it never creates an item. */
struct json_object *counted_list_find(struct tally *list, const char *text);

/* Appends a copy of an item, without a key. */
void counted_list_append(struct tally *list, struct json_object *item);

/* A copy, which the caller releases; NULL past the end. Items are in order of creation. */
struct json_object *tally_get(const struct tally *list, size_t index);

/* Releases *item and replaces it with the next one. */
bool counted_list_next(const struct tally *list, size_t *index, struct json_object **item);

#define TALLY_EACH(item, list)                                                                     \
    AUTO_JSON struct json_object *item = NULL;                                                     \
    for (size_t item##_index = 0; counted_list_next(list, &item##_index, &(item));)
