/* counted_list.h - lists of JSON objects in which like things are counted together. All but a few
 * hundred items are in a temporary database, which SQLite moves to a nameless file once it outgrows
 * its cache. A failure sticks: after it there are no items, and spill_check reports it. */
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

struct tally tally_new(struct spill *spill);

/* The item that the texts, ending with NULL, stand for. It may be changed until the next call on
 * any tally of the spill. A new one is empty; once the list is full there is none. */
struct json_object *tally_item(struct tally *tally, ...) __attribute__((sentinel));

/* The same for one text, but it makes no item. */
struct json_object *tally_find(struct tally *tally, const char *text);

/* Adds a copy of an item that needs no finding. */
void tally_append(struct tally *tally, struct json_object *item);

/* A copy, which the caller releases; NULL past the end. Items are in the order of their making. */
struct json_object *tally_get(const struct tally *tally, size_t index);

/* Releases *item and replaces it with the next one. */
bool tally_next(const struct tally *tally, size_t *index, struct json_object **item);

#define TALLY_EACH(item, tally)                                                                    \
    AUTO_JSON struct json_object *item = NULL;                                                     \
    for (size_t item##_index = 0; tally_next(tally, &item##_index, &(item));)
