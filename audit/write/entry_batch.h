/* entry_batch.h - entries on their way to the database, with repeats folded into counts. A zeroed
 * struct is an empty batch. The caller locks. For audit/ alone. */
#pragma once

#include "audit/store/entry.h"

enum { BATCH_SLOTS = 4096 };

struct batch {
    struct buffer packed;        /* as entry_pack leaves them */
    uint32_t slots[BATCH_SLOTS]; /* by hash, 1 + the offset of an entry that may be repeated */
    int64_t last_change;         /* the seq of the last entry that is not a read */
    int64_t last_request;        /* the highest request id in it */
};

/* Returns entry->seq, or the seq of the entry that it was folded into. */
int64_t batch_add(struct batch *batch, const struct entry *entry, bool folds);

void batch_clear(struct batch *batch);
