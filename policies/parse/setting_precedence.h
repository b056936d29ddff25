/* setting_precedence.h - which of several lines about one setting counts. */
#pragma once

#include "policies/policy_internal.h"

struct claim {
    unsigned rank;
    size_t index;
    bool tied;
};

/* NULL where a line that counts for more has set that thing. Of equals the later one counts. A new
 * claim gets the index that is offered. */
struct claim *claim(struct builder *builder, const char *setting, const char *name, size_t index);

/* The element of an array that the line is to fill, or NULL. */
void *claim_element(struct builder *builder, const char *setting, const char *name, void *array,
                    size_t *count, size_t size);

#define CLAIM(builder, setting, name, array, count)                                                \
    claim_element(builder, setting, name, &(builder)->policy->settings.array,                      \
                  &(builder)->policy->settings.count, sizeof *(builder)->policy->settings.array)
