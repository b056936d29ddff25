/* append.h - a write transaction that adds to the history. Failures stick, as in database.h. For
 * audit/ alone. */
#pragma once

#include "audit/store/block_summary.h"
#include "audit/store/hash_chain.h"

/* A statement opens every index anew, so entries are inserted this many at a time. */
enum { APPEND_ROWS = 32 };

struct append {
    struct audit *audit;
    int64_t next_id;
    struct block block;
    struct entry waiting[APPEND_ROWS];
    int64_t waiting_rules[APPEND_ROWS];
    size_t waiting_count;
    struct hash_table rules; /* those met in this transaction, with their hits */
    struct buffer key;
};

void append_begin(struct append *append, struct audit *audit);

/* Fills the entry's id, seq and link. Its texts must last until append_end. The caller stores the
 * chain's new head. */
void append_entry(struct append *append, struct chain *chain, struct entry *entry);

/* Adds to the ledger, now unless the entry has a time, and returns the id. */
int64_t append_ledger(struct append *append, struct entry entry, struct json_object *extra);

int append_end(struct append *append, struct error *error);
