/* git_formats.h - parsers for git's commits, tags and trees. They do no I/O. */
#pragma once

#include "supervisor/helpers/git/git_id.h"

#include <stdint.h>

/* Appends the parents' ids. The date is the committer's, or 0 if there is none. */
bool git_parse_commit(const struct buffer *content, struct git_id *tree, struct buffer *parents,
                      int64_t *date);

bool git_parse_tag(const struct buffer *content, struct git_id *target);

enum git_entry_type { GIT_ABSENT, GIT_FILE, GIT_EXECUTABLE, GIT_SYMLINK, GIT_FOLDER };

/* It has no padding, and so compares with memcmp. */
struct git_entry {
    unsigned char type; /* enum git_entry_type; a submodule counts as absent */
    struct git_id id;
};

/* False if the tree is malformed. */
bool git_parse_tree_entry(const struct buffer *content, size_t id_size, const char *name,
                          size_t name_length, struct git_entry *entry);
