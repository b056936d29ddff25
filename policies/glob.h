/* glob.h - patterns with wildcards, and an index that matches many at once.
 *
 * A star is stored as a NUL, which no name can contain, so nothing needs escaping. A set such as
 * [a-z] is stored as GLOB_SET, a NUL, the text between its brackets, and GLOB_SET again; ? is a
 * set with no text. So a glob has a wildcard exactly if it has a NUL. */
#pragma once

#include "policies/pointer_list.h"
#include "share/base/hash_table.h"

#define GLOB_SET '\x01'

struct glob {
    const char *bytes; /* borrowed */
    size_t size;
};

struct glob glob_of(const char *literal);
bool glob_is_wild(struct glob glob);

/* Takes linear time for a glob without sets. One with sets also matches a text that spells them
 * out, since [id] is a common name for a folder. */
bool glob_matches(struct glob glob, const char *text, size_t size);

/* With its wildcards as a person writes them. The caller frees it. */
char *glob_text(struct glob glob);

/* Splits off the next name between slashes; false when there is none. */
bool glob_next_name(struct glob *rest, struct glob *name);

/* A zeroed struct is empty. The globs' bytes must outlive it. */
struct glob_index {
    struct glob first; /* most indexes hold one glob, which then needs no table */
    void *first_value;
    struct hash_table exact;
    struct affixes *affixes;
    uint64_t starts; /* prefilter: a bit for each possible first byte, modulo 64 */
};

bool glob_index_is_empty(const struct glob_index *index);
void *glob_index_get(const struct glob_index *index, struct glob glob);

/* The glob must not be there yet, and the value is not NULL. */
void glob_index_put(struct glob_index *index, struct glob glob, void *value);

/* Adds the value of each glob that matches the text. */
void glob_index_match(const struct glob_index *index, const char *text, size_t size,
                      struct pointer_list *values);
void glob_index_release(struct glob_index *index);
