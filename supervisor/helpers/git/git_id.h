/* git_id.h - the ids of git's objects, and lists and sets of them. Any thread. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/digest.h"

#include <stdbool.h>

enum { GIT_SHA1_SIZE = 20, GIT_SHA256_SIZE = 32 };

/* Unused bytes are zero, so ids compare with memcmp. */
struct git_id {
    unsigned char size;
    unsigned char bytes[GIT_SHA256_SIZE];
};

/* Reads the id at the start of a string. False unless that has 40 or 64 hex digits there. */
bool git_id_parse(const char *text, struct git_id *id);
struct git_id git_id_from_bytes(const void *bytes, size_t size);
struct hex_digest git_id_hex(const struct git_id *id);
bool git_id_equal(const struct git_id *a, const struct git_id *b);
bool git_id_is_valid(const struct git_id *id);

/* The id that an object of that type and content has. */
struct git_id git_id_of(size_t size, const char *type, const struct buffer *content);

/* Whether the set has a blob with that content, as it is or with CRLF as LF, as git may store it.
 */
bool git_ids_contain_text(const struct buffer *set, const struct buffer *content);

/* A list is a buffer of struct git_id, and a set is a sorted list without repeats. */
#define FOR_EACH_GIT_ID(id, list)                                                                  \
    for (const struct git_id *(id) = (const void *)buffer_text(list),                              \
                             *id##_end = (id) + git_ids_count(list);                               \
         (id) < id##_end; (id)++)

size_t git_ids_count(const struct buffer *list);
void git_ids_add(struct buffer *list, const struct git_id *id);
void git_ids_add_all(struct buffer *list, const struct buffer *more);
void git_ids_make_set(struct buffer *list);
bool git_ids_contain(const struct buffer *set, const struct git_id *id);

/* Appends the ids of from that other lacks. Neither need be sorted. */
void git_ids_add_missing(struct buffer *list, const struct buffer *from,
                         const struct buffer *other);
