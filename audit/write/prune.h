/* prune.h - removes whole ended runs, oldest first, in transactions short enough not to stall
 * live runs. The history still verifies if this is interrupted, and the next prune finishes the
 * work. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/audit_open.h"

#include <stddef.h>

struct audit_prune {
    int64_t before_ms;     /* remove runs that ended before this; 0: no age limit */
    int64_t max_bytes;     /* then more, until the history is no larger; -1: no limit */
    bool dry_run;          /* only count, using an estimate of each run's size */
    const int64_t *spared; /* runs that stay whatever their age */
    size_t spared_count;

    /* Results. */
    int64_t runs;
    int64_t entries;
    int64_t bytes_before;
    int64_t bytes_after;
};

int audit_prune(struct audit *audit, struct audit_prune *prune, struct error *error);
