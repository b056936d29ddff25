/* queue_internal.h - the inside of the queue, for queue.c and answer_commit.c alone. */
#pragma once

#include "policies/request.h"
#include "share/base/buffer.h"
#include "share/base/hash_table.h"
#include "supervisor/decide/decide.h"
#include "supervisor/decide/queue.h"

#include <sys/queue.h>
#include <uv.h>

/* A question, and the tickets of all who ask it. */
struct queue_entry {
    struct question question; /* first, so that queue_next can get back here */
    TAILQ_ENTRY(queue_entry) link;
    struct queue *queue;
    TAILQ_HEAD(, ticket) tickets;
    struct buffer key;
    struct ruling ruling;
    uint64_t deadline_ms; /* by the loop's clock */
    bool waiting;
    bool shown;
    bool once;
};

TAILQ_HEAD(queue_entries, queue_entry);

struct queue {
    uv_loop_t *loop;
    struct decider *decider;
    struct processes *processes;
    struct audit_writer *writer;
    struct ask_timeouts timeouts;
    bool unattended;
    int64_t unattended_prompt; /* the prompt under which the last question timed out */
    int64_t waited_ms;         /* until the queue was last empty */
    int64_t waiting_since_ms;  /* by the steady clock */
    struct queue_entries waiting;
    struct hash_table by_key;
    struct hash_table by_id;
    size_t shown;
    void (*examine)(const struct question *question, void *data);
    void *examine_data;
    struct queue_watcher *watchers;
    struct answer_batch *batch; /* still open */
    uv_timer_t timer;
};

/* Records the decision, and takes the entry out of the queue. */
void queue_entry_decide(struct queue_entry *entry, enum verdict verdict, enum decided_by by,
                        const struct answer *answer);

/* Gives each asker the entry's ruling, and frees the entry. */
void queue_entry_release(struct queue_entry *entry);
