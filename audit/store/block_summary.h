/* block_summary.h - a summary of each block of 1024 entry ids, which lets a query skip most of
 * the history. It replaces indexes by time, run, kind and text, and costs four bytes per entry
 * and one page per transaction. False positives are possible; false negatives are not. Internal
 * to audit/. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/entry.h"

enum { BLOCK_SHIFT = 10, GRAMS_SIZE = 3968 /* so that the row fits a page */ };

struct block_summary {
    int64_t id;
    int64_t first_ms;
    int64_t last_ms;
    int64_t flags;
    int64_t runs;                    /* a bit for each run's id modulo 64 */
    unsigned char grams[GRAMS_SIZE]; /* a Bloom filter of the n-grams of the targets */
};

/* For block_read, which leaves the grams as they are. */
#define BLOCK_COLUMNS "id, first_ms, last_ms, facts, runs"

void block_read(sqlite3_stmt *statement, struct block_summary *block);

/* A block that is not stored is loaded as empty. */
void block_load(struct audit *audit, int64_t id, struct block_summary *block);
void block_store(struct audit *audit, const struct block_summary *block);

/* Returns whether the summary changed. */
bool block_add(struct block_summary *block, const struct audit_entry *entry);

bool block_has_run(const struct block_summary *block, int64_t run);
bool block_has_text(const struct block_summary *block, const char *text);
