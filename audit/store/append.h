/* append.h - a write transaction that adds entries to the history and keeps their hash chain and
 * indexes up to date. Errors are sticky, as in db.h, and append_end reports them. Internal to
 * audit/. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/hash_chain.h"

/* A statement opens every index anew, so entries are inserted this many at a time. */
enum { APPEND_ROWS = 32 };

struct append {
    struct audit *audit;
    int64_t next_id;
    int64_t first_block; /* that was not complete at the start */
    struct audit_entry waiting[APPEND_ROWS];
    int64_t waiting_rules[APPEND_ROWS];
    size_t waiting_count;
    struct hash_table rules;     /* the rules used in this transaction */
    struct rule_text *rule_list; /* the same rules, the last to be first used at the head */
    struct buffer key;
};

void append_begin(struct append *append, struct audit *audit);

/* Fills the entry's id, seq and link. Its texts must last until append_end. The caller stores the
 * chain's new head. */
void append_entry(struct append *append, struct hash_chain *chain, struct audit_entry *entry);

/* Counts entry->count more of the run's routine read whose seq is entry->ref. */
void append_repeat(struct append *append, struct audit_entry *entry);

/* Adds the entry to the ledger's chain and returns its id. A time of 0 means now. */
int64_t append_ledger(struct append *append, struct audit_entry entry, struct json_object *extra);

int append_end(struct append *append, struct error *error);
