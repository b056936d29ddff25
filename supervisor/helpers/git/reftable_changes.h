/* reftable_changes.h - what a new list of tables would change in a repository that keeps its refs
 * in a reftable stack. The current directory is the git folder. For the sharing job only. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

/* Each fact is four job parts: one of these bytes, and three texts, which may be empty. */
enum table_fact {
    TABLE_REF = 'r',     /* a ref that exists: its name */
    TABLE_STASHED = 's', /* an entry of the stash, newest first: its id */
    TABLE_MOVE = 'm',    /* a ref's name, and its old and new values */
    TABLE_REFLOG = 'l',  /* a reflog changes other than with its ref: the name, and its value */
    TABLE_DROP = 'd',    /* "ID MESSAGE" of an entry that leaves the stash */
    TABLE_PUSH = 'p',    /* the id of a new entry */
};

/* Appends the facts. False if a list or a table is malformed. */
bool reftable_compare(const char *new_list, struct buffer *facts);
