/* recorder.h - writes changes into an open journal. The supervisor has one for the run's changes,
 * and `undo` has one for its own. Any thread. */
#pragma once

#include "supervisor/undo/journal.h"
#include "supervisor/undo/keeper.h"
#include "supervisor/undo/turns.h"

struct recorder {
    const struct shelf *shelf;
    unsigned flags; /* for every record */
    struct keeper keeper;
    struct turns turns;
    atomic_bool folders_moved; /* so a pinned name may no longer be where its path says */

    /* Files open for writing that lost a name and have another, which may be unknown. Under the
     * keeper's lock. */
    int *orphans;
    size_t orphan_count;

    off_t settled; /* the log's length at the last settling */
};

/* With RECORD_BY_UNDO the caller holds the log's lock exclusively all along. */
void recorder_init(struct recorder *recorder, const struct shelf *shelf, int64_t cap,
                   unsigned flags);
void recorder_release(struct recorder *recorder);

/* As journal_before and journal_after. */
int recorder_before(struct recorder *recorder, struct journal_change *change, uint64_t command,
                    bool lossy, struct error *error);
void recorder_after(struct recorder *recorder, struct journal_change *change, int result,
                    int opened);
