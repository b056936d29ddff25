/* reftable.h - reads one table of a reftable stack, and does no I/O.
 *
 * Git finds a record through restart points and index blocks, and not by reading in order. So a
 * table is accepted only if those agree with its records. */
#pragma once

#include "share/base/hash_table.h"
#include "supervisor/helpers/git/git_id.h"

/* Tables are added oldest first. Values are text. */
struct reftable_stack {
    size_t id_size;
    uint64_t last_update;
    struct hash_table refs; /* by name: "ID", "ID PEELED" or "ref: NAME" */

    /* By the ref's name, a NUL and eight bytes that sort the newest first: "NEW-ID MESSAGE", and
     * then a newline and a digest of its author and time. */
    struct hash_table logs;
};

#define AUTO_REFTABLE_STACK AUTO(reftable_stack_release)
void reftable_stack_release(struct reftable_stack *stack);

bool reftable_stack_add(struct reftable_stack *stack, const struct buffer *table);

/* Appends the id of each ref in one table, in the order of their names. */
bool reftable_list_ids(const struct buffer *table, size_t id_size, struct buffer *ids);
