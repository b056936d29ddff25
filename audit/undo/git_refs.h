/* git_refs.h - reads a git folder's refs. A ref's value is an object id or "ref: NAME", and NULL
 * where there is no such ref. Any thread. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/hash_table.h"

/* Both map names, such as HEAD and refs/heads/main, to values. A loose ref hides a packed one. */
struct git_refs {
    struct hash_table loose;
    struct hash_table packed;
};

#define AUTO_GIT_REFS AUTO(git_refs_release)

void git_refs_read(struct git_refs *refs, const char *folder);
void git_refs_release(struct git_refs *refs);

const char *git_refs_value(const struct git_refs *refs, const char *name);

/* Sets or, with NULL, removes an entry of such a table. Takes over value. */
void git_refs_set(struct hash_table *table, const char *name, char *value);

/* The value in a loose ref's text, or in the file at path. The caller frees it. */
char *git_refs_parse_loose(const char *text);
char *git_refs_read_loose(const char *path);

/* Replaces the table's entries with those in the text of a packed-refs. */
void git_refs_parse_packed(struct hash_table *table, const char *text);

/* Appends that text without the refs that are keys of names. */
void git_refs_filter_packed(struct buffer *out, const char *text, const struct hash_table *names);

/* Whether the text is an object id other than the null one. */
bool git_is_object_id(const char *text);

/* Appends the content of a descriptor, which it closes, or of the regular file at path. */
void git_read_and_close(int fd, struct buffer *text);
void git_read_file(const char *path, struct buffer *text);
