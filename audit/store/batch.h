/* batch.h - what a run adds to the history in one go, and its backlog. While another process keeps
 * the history locked, a run's batches go to the file backlog-RUN instead. The run stores them
 * once it gets the lock; if it has ended by then, the next process to open the history does.
 * Internal to audit/. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/append.h"

/* The entries are as entry_pack leaves them. Two kinds stand for something else:
 *   ENTRY_REPEAT  `count` more of the routine read whose seq is `ref`, the last at time_ms
 *   ENTRY_RUN     the run's end, with its state in `target`, its status in `ref`, and perhaps
 *                 its totals as JSON in `extra` */
struct batch {
    int64_t number;       /* from 1 within the run, so that none is stored twice */
    int64_t last_request; /* the highest request id in it */
    const char *entries;
    size_t size;
};

/* Returns false, and does nothing, unless it is the run's next batch. Its entries must last until
 * append_end. */
bool batch_store(struct append *append, int64_t run, const struct batch *batch);

/* Adds the batch to the backlog. Returns the backlog's size, or -errno. */
int64_t backlog_add(struct audit *audit, int64_t run, const struct batch *batch,
                    struct error *error);
int backlog_sync(struct audit *audit, int64_t run, struct error *error);

bool backlog_exists(struct audit *audit, int64_t run);

/* Stores the backlog, if there is one. `bytes` must last until append_end. */
void backlog_store(struct append *append, int64_t run, struct buffer *bytes);

/* Whether the backlog's last entry is the run's end, which then points into `bytes`. */
bool backlog_find_end(struct audit *audit, int64_t run, struct buffer *bytes,
                      struct audit_entry *end);

/* Call db_sync first, since the backlog may have an answer that was promised to be on the disk. */
void backlog_remove(struct audit *audit, int64_t run);
