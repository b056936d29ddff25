/* blocks.h - the indexes by time, run and text. They are kept for each block of 128 entry ids,
 * since an index row for each entry would double the file and the cost of a write. The table
 * `block` has each run's range of times in a block, and the FTS5 table `block_text` has the
 * block's targets as one document. The newest block is not indexed until it is complete.
 * Internal to audit/. Call within a transaction, from the thread that is using the connection. */
#pragma once

#include "audit/store/db.h"
#include "share/base/buffer.h"

enum { BLOCK_SHIFT = 7 };

/* The block that the next entry goes in. All before it are complete. */
int64_t blocks_newest(struct audit *audit);

/* Indexes a complete block. It must be removed again before any of its entries is deleted. */
void blocks_add(struct audit *audit, int64_t block);
void blocks_remove(struct audit *audit, int64_t block);
void blocks_add_all(struct audit *audit);

/* FTS5 keeps what was removed until its index is merged. This does a short part of that work, and
 * returns whether more is left. */
bool blocks_compact(struct audit *audit, bool first);

/* A zero or NULL does not narrow the search. */
struct block_search {
    int64_t run;
    int64_t since_ms;
    int64_t until_ms;
    bool repeats;     /* a read that was repeated since since_ms counts too */
    const char *text; /* ignoring ASCII case */
};

struct id_range {
    int64_t first;
    int64_t last;
};

/* Appends, in order, the parts of `within` that may have a match, as struct id_range. False
 * positives are possible; false negatives are not. */
void blocks_search(struct audit *audit, const struct block_search *search, struct id_range within,
                   struct buffer *ranges);

/* Fails unless the indexes agree with the entries. */
void blocks_check(struct audit *audit);
