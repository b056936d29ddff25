/* queue_internal.h - the inside of the queue, for queue.c and answer.c alone. */
#pragma once

#include "share/base/hash_table.h"
#include "supervisor/decide/parts.h"

#include <sys/queue.h>

/* A question, and the tickets of all who ask it. */
struct entry {
    struct question question; /* first, so that queue_next can get back here */
    TAILQ_ENTRY(entry) link;
    struct queue *queue;
    TAILQ_HEAD(, ticket) tickets;
    struct buffer key;
    struct ruling ruling;
    uint64_t deadline_ms; /* by the loop's clock */
    bool waiting;
    bool once;
};

TAILQ_HEAD(entries, entry);

struct queue {
    struct parts *parts;
    int64_t timeout_ms;
    struct entries waiting;
    struct hash_table by_key;
    struct hash_table by_id;
    struct watcher *watchers;
    struct batch *batch; /* still open */
    uv_timer_t timer;
};

/* Records the decision, and takes the entry out of the queue. */
void queue_entry_decide(struct entry *entry, enum verdict verdict, enum decider by,
                        const struct answer *answer);

/* Gives each asker the entry's ruling, and frees the entry. */
void queue_entry_release(struct entry *entry);
