/* entry_batch.h - gathers a run's entries until they are written, and turns repeats into counts.
 * Internal to audit/. The caller locks. */
#pragma once

#include "audit/write/entry_build.h"

enum { BATCH_SLOTS = 4096 };

/* Start with a zeroed one. */
struct entry_batch {
    struct buffer packed; /* as store/batch.h has them */
    int64_t last_request; /* the highest request id in it */

    int64_t seq;              /* of the run's last entry */
    int64_t last_change;      /* the seq of the last entry that is not a read */
    uint32_t taken;           /* batches before this one */
    struct known_read *reads; /* the run's routine reads, by their read_key */
    size_t read_slots;
    size_t read_count;
    uint32_t slots[BATCH_SLOTS]; /* by hash, 1 + the offset of another entry that may be repeated */

    /* For the latest steps, by number. */
    struct step_rereads {
        int64_t step;
        size_t count;
    } rereads[64];
};

/* Returns the entry's seq, or that of the earlier entry in which it was counted. */
int64_t entry_batch_add(struct entry_batch *batch, struct built_entry *built);

/* Starts the next batch, by swapping its packed entries with `packed`, which must be empty. */
void entry_batch_take(struct entry_batch *batch, struct buffer *packed);

void entry_batch_release(struct entry_batch *batch);
