/* report_item.h - what the items of a report's lists have in common. For audit/ alone. */
#pragma once

#include "audit/query/query.h"

bool item_is_new(struct json_object *item);
void item_add(struct json_object *item, const char *key, int64_t amount);

/* Sets id, time and command from a row. */
void item_place(struct json_object *item, const struct audit_row *row);

/* Whether a decision allowed something that did not then fail. */
bool row_happened(const struct audit_row *row);
