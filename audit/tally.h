/* tally.h - a list of JSON objects in which like things are counted together. For audit/ alone. */
#pragma once

#include "audit/query.h"
#include "share/base/table.h"

struct tally {
    struct json_object *list;
    struct table by_key;
    int64_t omitted;
};

/* The item that the texts, ending with NULL, stand for. A new one is empty; once the list is full
 * there is none. */
struct json_object *tally_item(struct tally *tally, ...) __attribute__((sentinel));

/* Hands over the list and releases the rest. */
struct json_object *tally_take(struct tally *tally);

bool item_is_new(struct json_object *item);
void item_add(struct json_object *item, const char *key, int64_t amount);

/* Sets id, time and command from a row. */
void item_place(struct json_object *item, const struct audit_row *row);

/* Whether a decision allowed something that did not then fail. */
bool row_happened(const struct audit_row *row);
