/* Commits a person's answers to the disk, and only then releases the calls that wait for them. */
#include "policies/request.h"
#include "share/base/memory.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/decide/queue.h"
#include "supervisor/decide/queue_internal.h"

struct sync_waiter {
    struct sync_waiter *next;
    void (*synced)(int result, void *data);
    void *data;
};

/* Answers that reach the disk together. */
struct answer_batch {
    uv_work_t work;
    struct queue *queue;
    struct queue_entries entries;
    struct sync_waiter *listeners;
    int result;
};

static void sync_batch(uv_work_t *work)
{
    struct answer_batch *batch = work->data;
    batch->result = audit_writer_sync(batch->queue->writer);
}

static void release_batch(uv_work_t *work, int status)
{
    struct answer_batch *batch = work->data;
    for (struct queue_entry *entry; (entry = TAILQ_FIRST(&batch->entries));) {
        TAILQ_REMOVE(&batch->entries, entry, link);
        if (batch->result < 0)
            entry->ruling.decision.verdict = VERDICT_DENY;
        queue_entry_release(entry);
    }
    for (struct sync_waiter *listener; (listener = batch->listeners); free(listener)) {
        batch->listeners = listener->next;
        listener->synced(batch->result, listener->data);
    }
    free(batch);
}

static void close_batch(void *data)
{
    struct answer_batch *batch = data;
    batch->queue->batch = NULL;
    uv_queue_work(batch->queue->loop, &batch->work, sync_batch, release_batch);
}

static struct answer_batch *open_batch(struct queue *queue)
{
    if (!queue->batch) {
        queue->batch = memory_new(sizeof *queue->batch);
        queue->batch->queue = queue;
        queue->batch->work.data = queue->batch;
        TAILQ_INIT(&queue->batch->entries);
        loop_post(queue->loop, close_batch, queue->batch);
    }
    return queue->batch;
}

int queue_answer(struct queue *queue, int64_t id, const struct answer *answer)
{
    struct queue_entry *entry = hash_table_get(&queue->by_id, &id, sizeof id);
    if (!entry)
        return -ESTALE;
    entry->once = answer->once;
    queue_entry_decide(entry, answer->verdict == VERDICT_ALLOW ? VERDICT_ALLOW : VERDICT_DENY,
                       BY_PERSON, answer);
    struct answer_batch *batch = open_batch(queue);
    TAILQ_INSERT_TAIL(&batch->entries, entry, link);
    return 0;
}

void queue_when_synced(struct queue *queue, void (*synced)(int result, void *data), void *data)
{
    struct answer_batch *batch = open_batch(queue);
    struct sync_waiter listener = { batch->listeners, synced, data };
    batch->listeners = memory_copy(&listener, sizeof listener);
}
