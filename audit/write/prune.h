/* prune.h - removes whole ended runs, oldest first, in transactions short enough for live runs not
 * to notice. What remains verifies, also if it is interrupted; the next prune finishes the work. */
#pragma once

#include "audit/store/open.h"

struct audit_prune {
    int64_t before_ms;  /* runs that ended before this go; 0: none for their age */
    int64_t most_bytes; /* then more, until the history is no larger; -1: no limit */
    bool dry_run;       /* counts, going by an estimate of each run's size */

    /* Filled. */
    int64_t runs;
    int64_t entries;
    int64_t bytes_before;
    int64_t bytes_after;
};

int audit_prune(struct audit *audit, struct audit_prune *prune, struct error *error);
