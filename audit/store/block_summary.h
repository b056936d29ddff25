/* block_summary.h - a summary of each 1024 ids, which lets a query pass over most of the history.
 * It stands in for indexes by time, run, kind and text, at four bytes an entry and one page a
 * batch. It may claim what its entries lack, never the reverse. For audit/ alone. */
#pragma once

#include "audit/store/entry.h"

enum { BLOCK_SHIFT = 10, GRAMS_SIZE = 3968 /* so that the row fits a page */ };

struct block {
    int64_t id;
    int64_t first_ms;
    int64_t last_ms;
    int64_t facts;
    int64_t runs;                    /* a bit for each run's id modulo 64 */
    unsigned char grams[GRAMS_SIZE]; /* a Bloom filter of short stretches of the targets */
};

/* For block_read, which leaves the grams as they are. */
#define BLOCK_COLUMNS "id, first_ms, last_ms, facts, runs"

void block_read(sqlite3_stmt *statement, struct block *block);

/* One that is not stored comes back empty. */
void block_load(struct audit *audit, int64_t id, struct block *block);
void block_store(struct audit *audit, const struct block *block);

/* Returns whether the block lacked anything of the entry. */
bool block_add(struct block *block, const struct entry *entry);

bool block_has_run(const struct block *block, int64_t run);
bool block_has_text(const struct block *block, const char *text);
