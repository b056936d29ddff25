#include "audit/write/writer.h"

#include "audit/store/append.h"
#include "audit/write/entry_build.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/file.h>

enum {
    BATCH_MS = 80,
    BATCH_BYTES = 256 << 10,     /* this much is written without waiting for more */
    MAX_BATCH_BYTES = 512 << 10, /* and at this much the callers wait */

    /* The next process to open the database alone must read all of the leftover write-ahead log. */
    MAX_PAGES_LEFT = 256,
};

enum { BATCH_SLOTS = 4096 };

/* Entries that wait to be written, with repeats coalesced into counts. `slots` is a
 * direct-mapped cache with no chains: a collision costs one extra row and no time, so its hash
 * needs no key. */
struct entry_batch {
    struct buffer packed;        /* as entry_pack leaves them */
    uint32_t slots[BATCH_SLOTS]; /* by hash, 1 + the offset of an entry that may be repeated */
    int64_t last_change;         /* the seq of the last entry that is not a read */
    int64_t last_request;        /* the highest request id in it */
};

struct audit_writer {
    struct audit *audit;
    int64_t run;
    struct hash_chain chain;
    int live_fd;
    struct string_list secrets; /* a copy, since callers outlast the connection */
    char *counter_path;
    int64_t last_request; /* as recorded when the run began */
    void (*failed)(const struct error *error, void *data);
    void *data;
    pthread_t thread;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t work;
    pthread_cond_t progress;
    struct entry_batch batches[2];
    struct entry_batch *filling;
    struct timespec due; /* of the batch that is filling */
    int64_t seq;
    uint64_t syncs_asked;
    uint64_t syncs_done;
    const char *state; /* how the run ended, once it has */
    int status;
    int code; /* the failure, as -errno */
    struct error failure;
};

/* What the thread writes in one transaction. */
struct writer_job {
    struct entry_batch *batch;
    uint64_t syncs;
    const char *state;
};

static bool is_repeat(const struct audit_entry *a, const struct audit_entry *b)
{
    return a->flags == b->flags && a->pid == b->pid && a->ref == b->ref &&
           a->rule_id == b->rule_id && text_equal(a->target, b->target) &&
           text_equal(a->result, b->result) && text_equal(a->rule, b->rule) &&
           text_equal(a->rule_origin, b->rule_origin) && text_equal(a->extra, b->extra);
}

/* Counts the entry in the earlier one at offset if it repeats it, and returns that one's seq, or
 * 0. This moves the entry back in time, so only a routine read may pass a change: create,
 * delete, create must not become two creations and then a deletion. */
static int64_t coalesce(struct entry_batch *batch, uint32_t offset, const struct audit_entry *entry)
{
    struct audit_entry first;
    char *packed = batch->packed.data + offset;
    entry_unpack(packed, &first);
    if (((entry->flags & ENTRY_NOTABLE) && first.seq < batch->last_change) ||
        !is_repeat(&first, entry))
        return 0;
    first.count += entry->count;
    memcpy(packed + offsetof(struct audit_entry, count), &first.count, sizeof first.count);
    return first.seq;
}

/* Returns entry->seq, or the seq of the earlier entry that it was counted in. */
static int64_t batch_add(struct entry_batch *batch, const struct audit_entry *entry, bool coalesces)
{
    if (coalesces) {
        uint64_t hash = stable_hash(entry->target, strlen(entry->target)) + (uint64_t)entry->pid;
        uint32_t *slot = &batch->slots[hash % BATCH_SLOTS];
        int64_t seq = *slot ? coalesce(batch, *slot - 1, entry) : 0;
        if (seq)
            return seq;
        *slot = (uint32_t)batch->packed.length + 1;
    }
    if (!(entry->flags & ENTRY_KIND(KIND_READ)))
        batch->last_change = entry->seq;
    entry_pack(&batch->packed, entry);
    return entry->seq;
}

static void batch_clear(struct entry_batch *batch)
{
    buffer_resize(&batch->packed, 0);
    memset(batch->slots, 0, sizeof batch->slots);
    batch->last_request = 0;
}

static bool is_urgent(const struct audit_writer *writer)
{
    return writer->state || writer->syncs_asked > writer->syncs_done ||
           writer->filling->packed.length >= BATCH_BYTES;
}

static struct writer_job await_job(struct audit_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    while (!is_urgent(writer) && !writer->filling->packed.length) {
        /* Idle, so release the memory of the last burst. */
        if (writer->filling->packed.capacity >= BATCH_BYTES)
            for (size_t i = 0; i < COUNT_OF(writer->batches); i++)
                buffer_release(&writer->batches[i].packed);
        pthread_cond_wait(&writer->work, &writer->lock);
    }
    while (!is_urgent(writer) &&
           pthread_cond_clockwait(&writer->work, &writer->lock, CLOCK_MONOTONIC, &writer->due) == 0)
        continue;
    struct writer_job job = { writer->filling, writer->syncs_asked, writer->state };
    writer->filling = &writer->batches[job.batch == &writer->batches[0]];
    pthread_cond_broadcast(&writer->progress);
    pthread_mutex_unlock(&writer->lock);
    return job;
}

static int write_job(struct audit_writer *writer, const struct writer_job *job, struct error *error)
{
    struct audit *audit = writer->audit;
    const struct buffer *packed = &job->batch->packed;
    struct append append;
    append_begin(&append, audit);
    for (size_t at = 0; at < packed->length;) {
        struct audit_entry entry;
        at += entry_unpack(packed->data + at, &entry);
        entry.run = writer->run;
        append_entry(&append, &writer->chain, &entry);
    }
    db_run(audit, "UPDATE run SET seq = ?, head = ? WHERE id = ?", "ihi", writer->chain.seq,
           writer->chain.head, writer->run);
    if (job->batch->last_request)
        db_run(audit, "UPDATE ledger SET last_request = max(last_request, ?)", "i",
               job->batch->last_request);
    if (job->state)
        audit_run_record_end(&append, writer->run, job->state, writer->status);
    return append_end(&append, error);
}

static void *write_batches(void *data)
{
    struct audit_writer *writer = data;
    struct writer_job job = { 0 };
    struct error error;
    int result = 0;
    while (result == 0 && !job.state) {
        job = await_job(writer);
        if (job.batch->packed.length || job.state)
            result = write_job(writer, &job, &error);
        batch_clear(job.batch);
        if (result == 0 && job.syncs > writer->syncs_done)
            result = db_sync(writer->audit, &error);

        pthread_mutex_lock(&writer->lock);
        writer->code = result;
        if (result < 0)
            writer->failure = error;
        else
            writer->syncs_done = job.syncs;
        pthread_cond_broadcast(&writer->progress);
        pthread_mutex_unlock(&writer->lock);
    }
    if (result < 0 && !job.state && writer->failed)
        writer->failed(&error, writer->data);
    return NULL;
}

static int start_thread(struct audit_writer *writer)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int code = pthread_create(&writer->thread, NULL, write_batches, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -code;
}

int audit_writer_start(struct audit *audit, struct audit_run *run,
                       void (*failed)(const struct error *error, void *data), void *data,
                       struct audit_writer **writer, struct error *error)
{
    struct audit_writer *made = memory_new(sizeof *made);
    made->audit = audit;
    made->live_fd = -1;
    string_list_add_all(&made->secrets, &audit->secrets);
    made->counter_path = path_join(audit->folder, "last-request");
    made->failed = failed;
    made->data = data;
    made->filling = &made->batches[0];
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->work, NULL);
    pthread_cond_init(&made->progress, NULL);

    struct append append;
    append_begin(&append, audit);
    audit_run_record_start(&append, run, &made->live_fd);
    made->run = run->id;
    made->last_request = db_number(audit, "SELECT last_request FROM ledger", "");
    int result = append_end(&append, error);
    if (result == 0 && (result = start_thread(made)) < 0)
        error_errno(error, result, "cannot start the history's writer");
    if (result < 0)
        audit_writer_free(made);
    else
        *writer = made;
    return result;
}

int audit_writer_finish(struct audit_writer *writer, const char *state, int status,
                        struct error *error)
{
    pthread_mutex_lock(&writer->lock);
    bool first = !writer->state;
    if (first) {
        writer->state = state;
        writer->status = status;
    }
    pthread_cond_signal(&writer->work);
    pthread_mutex_unlock(&writer->lock);
    if (!first)
        return 0;
    pthread_join(writer->thread, NULL);
    db_checkpoint(writer->audit, MAX_PAGES_LEFT);
    audit_release(&writer->audit);
    fd_close(&writer->live_fd);
    if (writer->code)
        *error = writer->failure;
    return writer->code;
}

void audit_writer_free(struct audit_writer *writer)
{
    for (size_t i = 0; i < COUNT_OF(writer->batches); i++)
        buffer_release(&writer->batches[i].packed);
    fd_close(&writer->live_fd);
    string_list_release(&writer->secrets);
    free(writer->counter_path);
    free(writer);
}

static void set_due(struct audit_writer *writer)
{
    int64_t due_ms = clock_steady_ms() + BATCH_MS;
    writer->due = (struct timespec){ due_ms / 1000, due_ms % 1000 * 1000000 };
}

static uint64_t add(struct audit_writer *writer, struct built_entry *built, int64_t request_id)
{
    int64_t seq = 0;
    pthread_mutex_lock(&writer->lock);
    while (writer->filling->packed.length >= MAX_BATCH_BYTES && !writer->code && !writer->state)
        pthread_cond_wait(&writer->progress, &writer->lock);
    struct entry_batch *batch = writer->filling;
    size_t before = batch->packed.length;
    if (!writer->code && !writer->state) {
        built->entry.time_ms = clock_wall_ms();
        built->entry.seq = writer->seq + 1;
        seq = batch_add(batch, &built->entry, built->coalesces);
        writer->seq = seq > writer->seq ? seq : writer->seq;
        batch->last_request = request_id > batch->last_request ? request_id : batch->last_request;
    }
    if (!before)
        set_due(writer);
    bool wake = !before || (before < BATCH_BYTES && batch->packed.length >= BATCH_BYTES);
    pthread_mutex_unlock(&writer->lock);
    if (wake)
        pthread_cond_signal(&writer->work);
    return (uint64_t)seq;
}

void audit_write_command(struct audit_writer *writer, const struct audit_command *command)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_command(&writer->secrets, command);
    add(writer, &built, 0);
}

uint64_t audit_write_event(struct audit_writer *writer, const struct audit_event *event)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_event(&writer->secrets, event);
    return add(writer, &built, event->request_id);
}

void audit_write_outcome(struct audit_writer *writer, uint64_t event,
                         const struct audit_outcome *outcome)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_outcome(event, outcome);
    if (event)
        add(writer, &built, 0);
}

void audit_write_note(struct audit_writer *writer, const char *op, const char *text)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_note(&writer->secrets, op, text);
    add(writer, &built, 0);
}

int audit_writer_sync(struct audit_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    int result = -ESHUTDOWN;
    if (!writer->state) {
        uint64_t mine = ++writer->syncs_asked;
        pthread_cond_signal(&writer->work);
        while (writer->syncs_done < mine && !writer->code)
            pthread_cond_wait(&writer->progress, &writer->lock);
        result = writer->syncs_done < mine ? writer->code : 0;
    }
    pthread_mutex_unlock(&writer->lock);
    return result;
}

/* The counter has its own file and lock. The file is not synced; after a power cut, the highest
 * id recorded in the history keeps the counter from going back. */
int64_t audit_request_id(struct audit_writer *writer)
{
    AUTO_FD int fd = open(writer->counter_path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int64_t id = 0;
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 || pread(fd, &id, sizeof id, 0) < 0)
        return -errno;
    id = (id > writer->last_request && id < INT64_MAX ? id : writer->last_request) + 1;
    int64_t result = pwrite(fd, &id, sizeof id, 0) < 0 ? -errno : id;
    /* A child that another thread has forked meanwhile would keep the lock past the close. */
    flock(fd, LOCK_UN);
    return result;
}

int audit_note(struct audit *audit, int64_t run, const char *op, const char *text,
               struct error *error)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_note(&audit->secrets, op, text);
    built.entry.flags |= ENTRY_FROM_OUTSIDE;
    struct append append;
    append_begin(&append, audit);
    built.entry.run = run;
    int64_t id = append_ledger(&append, built.entry, built.extra);
    db_run(audit, "UPDATE run SET late_id = ? WHERE id = ?", "ii", id, run);
    int result = append_end(&append, error);
    return result < 0 ? result : db_sync(audit, error);
}
