#include "audit/write/writer.h"

#include "audit/store/batch.h"
#include "audit/store/redact_env.h"
#include "audit/write/entry_batch.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    BATCH_MS = 80,
    BATCH_BYTES = 256 << 10,     /* this much is written without waiting for more */
    MAX_BATCH_BYTES = 512 << 10, /* and at this much the callers wait */

    LOCK_WAIT_MS = 500,   /* for the lock, before a backlog is begun */
    RETRY_WAIT_MS = 20,   /* and for each later batch */
    RETRY_EVERY_MS = 250, /* with a backlog and nothing new */
    LAST_WAIT_MS = 2000,  /* at the end of the run */
    ANNOUNCE_MS = 1000,   /* one holder for this long is announced; many in turn are just load */
    MAX_BACKLOG = 32 << 20,

    /* The next process to open the database alone must read all of the leftover write-ahead log. */
    MAX_PAGES_LEFT = 256,
};

/* The values to redact. Threads read a version without a lock, so all last until the end. */
struct secrets_version {
    struct string_list values;
    struct secrets_version *older;
};

struct audit_writer {
    int64_t run;
    int live_fd;
    struct secrets_version *_Atomic secrets;
    char *workspace;
    char *counter_path;
    int64_t last_request; /* as recorded when the run began */
    void (*failed)(const struct error *error, void *data);
    void *data;
    pthread_t thread;
    struct json_object *totals;

    /* The writer's thread owns these. */
    struct audit *audit;
    struct buffer packed; /* the batch that is being written */
    int64_t batches;
    int64_t backlog_size;
    struct error holder;    /* who had the lock at the last attempt */
    int64_t announce_at_ms; /* 0 once that has been announced */

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t work;
    pthread_cond_t progress;
    pthread_t loop_thread;
    void (*delayed)(const char *message, void *data); /* set with loop_thread */
    struct entry_batch filling;
    struct timespec due; /* of the batch that is filling */
    uint64_t syncs_asked;
    uint64_t syncs_done;
    bool ended;
    int code; /* the failure, as -errno */
    struct error failure;
};

/* What the thread does in one turn. */
struct writer_job {
    struct batch batch; /* may be empty */
    uint64_t syncs;
    bool last;
    void (*delayed)(const char *message, void *data);
};

static void set_due(struct audit_writer *writer, int64_t after_ms)
{
    int64_t due_ms = clock_steady_ms() + after_ms;
    writer->due = (struct timespec){ due_ms / 1000, due_ms % 1000 * 1000000 };
}

static bool is_urgent(const struct audit_writer *writer)
{
    return writer->ended || writer->syncs_asked > writer->syncs_done ||
           writer->filling.packed.length >= BATCH_BYTES;
}

static struct writer_job await_job(struct audit_writer *writer)
{
    struct entry_batch *filling = &writer->filling;
    buffer_resize(&writer->packed, 0);
    pthread_mutex_lock(&writer->lock);
    if (writer->backlog_size && !filling->packed.length)
        set_due(writer, RETRY_EVERY_MS);
    while (!is_urgent(writer) && !filling->packed.length && !writer->backlog_size) {
        /* Idle, so release the memory of the last burst. */
        if (filling->packed.capacity + writer->packed.capacity >= BATCH_BYTES) {
            buffer_release(&filling->packed);
            buffer_release(&writer->packed);
        }
        pthread_cond_wait(&writer->work, &writer->lock);
    }
    while (!is_urgent(writer) &&
           pthread_cond_clockwait(&writer->work, &writer->lock, CLOCK_MONOTONIC, &writer->due) == 0)
        continue;
    struct writer_job job = { { .last_request = filling->last_request },
                              writer->syncs_asked,
                              writer->ended,
                              writer->delayed };
    entry_batch_take(filling, &writer->packed);
    pthread_cond_broadcast(&writer->progress);
    pthread_mutex_unlock(&writer->lock);
    job.batch.entries = writer->packed.data;
    job.batch.size = writer->packed.length;
    job.batch.number = job.batch.size ? ++writer->batches : 0;
    return job;
}

/* Stores the backlog and the batch in one transaction. */
static int store(struct audit_writer *writer, const struct batch *batch, int64_t wait_ms,
                 struct error *error)
{
    struct audit *audit = writer->audit;
    AUTO_BUFFER struct buffer backlog = { 0 };
    struct append append;
    audit->wait.limit_ms = wait_ms;
    append_begin(&append, audit);
    if (writer->backlog_size)
        backlog_store(&append, writer->run, &backlog);
    if (batch->size && !batch_store(&append, writer->run, batch))
        db_error(audit, EBADMSG, "the record of this run in %s was changed", audit->folder);
    int result = append_end(&append, error);
    if (result == 0 && writer->backlog_size && (result = db_sync(audit, error)) == 0) {
        backlog_remove(audit, writer->run);
        writer->backlog_size = 0;
    }
    return result;
}

/* `locked` says who has the lock. */
static int put_off(struct audit_writer *writer, const struct writer_job *job,
                   const struct error *locked, struct error *error)
{
    if (!writer->backlog_size || strcmp(locked->message, writer->holder.message) != 0)
        writer->announce_at_ms = clock_steady_ms() + ANNOUNCE_MS;
    writer->holder = *locked;
    if (job->batch.size) {
        int64_t size = backlog_add(writer->audit, writer->run, &job->batch, error);
        if (size < 0)
            return (int)size;
        writer->backlog_size = size;
    }
    error_message(error, EBUSY, "%s; this run's events are kept, and will be added after that",
                  locked->message);
    if (job->delayed && !job->last && writer->announce_at_ms &&
        clock_steady_ms() >= writer->announce_at_ms) {
        writer->announce_at_ms = 0;
        job->delayed(error->message, writer->data);
    }
    return 0;
}

/* With a full backlog this waits as long as a command would, which holds up the run's calls, and
 * then fails. Even then the batch is kept. */
static int write_job(struct audit_writer *writer, const struct writer_job *job, struct error *error)
{
    bool full = writer->backlog_size >= MAX_BACKLOG && !job->last;
    int64_t wait_ms = writer->backlog_size ? RETRY_WAIT_MS : LOCK_WAIT_MS;
    if (job->last)
        wait_ms = LAST_WAIT_MS;
    else if (full)
        wait_ms = 0;
    int result =
        job->batch.size || writer->backlog_size ? store(writer, &job->batch, wait_ms, error) : 0;
    if (result == -EBUSY) {
        struct error locked = *error;
        result = put_off(writer, job, &locked, error);
        if (result == 0 && full)
            return error_message(error, EBUSY, "%s; no more of this run's events can be kept",
                                 locked.message);
    }
    if (result < 0 || job->syncs == writer->syncs_done)
        return result;
    if (writer->backlog_size)
        result = backlog_sync(writer->audit, writer->run, error);
    return result < 0 ? result : db_sync(writer->audit, error);
}

static void *write_batches(void *data)
{
    struct audit_writer *writer = data;
    struct writer_job job = { 0 };
    struct error error = { "" };
    int result = 0;
    while (result == 0 && !job.last) {
        job = await_job(writer);
        result = write_job(writer, &job, &error);

        pthread_mutex_lock(&writer->lock);
        writer->code = result;
        if (result < 0 || job.last)
            writer->failure = error;
        if (result == 0)
            writer->syncs_done = job.syncs;
        pthread_cond_broadcast(&writer->progress);
        pthread_mutex_unlock(&writer->lock);
    }
    if (result < 0 && !job.last && writer->failed)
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

static struct secrets_version *new_version(const struct string_list *values,
                                           struct secrets_version *older)
{
    struct secrets_version *version = memory_new(sizeof *version);
    string_list_add_all(&version->values, values);
    version->older = older;
    return version;
}

int audit_writer_start(struct audit *audit, struct audit_run *run,
                       void (*failed)(const struct error *error, void *data), void *data,
                       struct audit_writer **writer, struct error *error)
{
    struct audit_writer *made = memory_new(sizeof *made);
    made->audit = audit;
    made->live_fd = -1;
    if (run->in_force)
        redact_env_add_settings(&audit->secrets, policy_settings(run->in_force));
    made->secrets = new_version(&audit->secrets, NULL);
    made->counter_path = path_join(audit->folder, "last-request");
    made->workspace = string_copy(run->workspace ?: "/");
    made->failed = failed;
    made->data = data;

    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->work, NULL);
    pthread_cond_init(&made->progress, NULL);

    audit_settle(audit);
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

void audit_writer_join_loop(struct audit_writer *writer,
                            void (*delayed)(const char *message, void *data))
{
    pthread_mutex_lock(&writer->lock);
    writer->loop_thread = pthread_self();
    writer->delayed = delayed;
    pthread_mutex_unlock(&writer->lock);
}

void audit_write_totals(struct audit_writer *writer, const struct audit_run *run)
{
    extra_set_int(&writer->totals, "refusals", run->refusals);
    extra_set_int(&writer->totals, "waited_ms", run->waited_ms);
}

int audit_writer_finish(struct audit_writer *writer, const char *state, int status,
                        struct error *error)
{
    struct audit_entry end = { .flags = ENTRY_RUN,
                               .time_ms = clock_wall_ms(),
                               .ref = status,
                               .target = state,
                               .extra = extra_text(writer->totals) };
    pthread_mutex_lock(&writer->lock);
    bool first = !writer->ended;
    if (first)
        entry_pack(&writer->filling.packed, &end);
    writer->ended = true;
    pthread_cond_signal(&writer->work);
    pthread_mutex_unlock(&writer->lock);
    if (!first)
        return 0;
    pthread_join(writer->thread, NULL);
    db_checkpoint(writer->audit, MAX_PAGES_LEFT);
    audit_release(&writer->audit);
    fd_close(&writer->live_fd);
    if (writer->code || writer->backlog_size)
        *error = writer->failure;
    return writer->code ? writer->code : writer->backlog_size > 0;
}

void audit_writer_free(struct audit_writer *writer)
{
    entry_batch_release(&writer->filling);
    buffer_release(&writer->packed);
    fd_close(&writer->live_fd);
    for (struct secrets_version *version; (version = writer->secrets); free(version)) {
        writer->secrets = version->older;
        string_list_release(&version->values);
    }
    json_object_put(writer->totals);
    free(writer->workspace);
    free(writer->counter_path);
    free(writer);
}

static bool must_wait_for_room(const struct audit_writer *writer)
{
    return writer->filling.packed.length >= MAX_BATCH_BYTES && !writer->code && !writer->ended &&
           !(writer->delayed && pthread_equal(writer->loop_thread, pthread_self()));
}

static uint64_t add(struct audit_writer *writer, struct built_entry *built, int64_t request_id)
{
    int64_t seq = 0;
    struct entry_batch *batch = &writer->filling;
    pthread_mutex_lock(&writer->lock);
    while (must_wait_for_room(writer))
        pthread_cond_wait(&writer->progress, &writer->lock);
    size_t before = batch->packed.length;
    if (!writer->code && !writer->ended) {
        built->entry.time_ms = clock_wall_ms();
        seq = entry_batch_add(batch, built);
        batch->last_request = request_id > batch->last_request ? request_id : batch->last_request;
    }
    if (!before)
        set_due(writer, BATCH_MS);
    bool wake = !before || (before < BATCH_BYTES && batch->packed.length >= BATCH_BYTES);
    pthread_mutex_unlock(&writer->lock);
    if (wake)
        pthread_cond_signal(&writer->work);
    return (uint64_t)seq;
}

void audit_write_command(struct audit_writer *writer, const struct audit_command *command)
{
    AUTO_BUILT_ENTRY struct built_entry built =
        entry_build_command(&writer->secrets->values, command);
    add(writer, &built, 0);
}

uint64_t audit_write_event(struct audit_writer *writer, const struct audit_event *event)
{
    AUTO_BUILT_ENTRY struct built_entry built =
        entry_build_event(&writer->secrets->values, writer->workspace, event);
    return add(writer, &built, event->request_id);
}

void audit_write_outcome(struct audit_writer *writer, uint64_t event,
                         const struct audit_outcome *outcome)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_outcome(event, outcome);
    if (event)
        add(writer, &built, 0);
}

void audit_writer_hide(struct audit_writer *writer, const struct string_list *values)
{
    pthread_mutex_lock(&writer->lock);
    AUTO_STRINGS struct string_list all = { 0 };
    string_list_add_all(&all, &writer->secrets->values);
    bool has_grown = false;
    for (size_t i = 0; i < values->count; i++)
        has_grown |= redact_env_add_value(&all, values->items[i]);
    if (has_grown)
        writer->secrets = new_version(&all, writer->secrets);
    pthread_mutex_unlock(&writer->lock);
}

void audit_writer_share_secrets(const struct audit_writer *writer, struct audit *audit)
{
    string_list_release(&audit->secrets);
    string_list_add_all(&audit->secrets, &writer->secrets->values);
}

char *audit_redact(const struct audit_writer *writer, const char *text, size_t max_size)
{
    char *clean = text ? redact_env_text(&writer->secrets->values, text) : NULL;
    if (!clean || strlen(clean) <= max_size)
        return clean;
    AUTO_FREE char *whole = clean;
    while (max_size && (whole[max_size] & 0xc0) == 0x80)
        max_size--;
    return string_format("%.*s...", (int)max_size, whole);
}

void audit_write_prompt(struct audit_writer *writer, const struct audit_prompt *prompt)
{
    AUTO_BUILT_ENTRY struct built_entry built =
        entry_build_prompt(ENTRY_PROMPT, prompt->number, prompt->text);
    add(writer, &built, 0);
}

void audit_write_turn_end(struct audit_writer *writer, int64_t prompt, const char *answer)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_prompt(ENTRY_TURN_END, prompt, answer);
    add(writer, &built, 0);
}

void audit_write_step(struct audit_writer *writer, const struct audit_step *step)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_step(step);
    add(writer, &built, 0);
}

void audit_write_step_end(struct audit_writer *writer, const struct audit_step *step)
{
    AUTO_BUILT_ENTRY struct built_entry built = entry_build_step_end(step);
    add(writer, &built, 0);
}

void audit_write_note(struct audit_writer *writer, const char *op, const char *text)
{
    AUTO_BUILT_ENTRY struct built_entry built =
        entry_build_note(&writer->secrets->values, op, text);
    add(writer, &built, 0);
}

int audit_writer_sync(struct audit_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    int result = -ESHUTDOWN;
    if (!writer->ended) {
        uint64_t mine = ++writer->syncs_asked;
        pthread_cond_signal(&writer->work);
        while (writer->syncs_done < mine && !writer->code)
            pthread_cond_wait(&writer->progress, &writer->lock);
        result = writer->syncs_done < mine ? writer->code : 0;
    }
    pthread_mutex_unlock(&writer->lock);
    return result;
}

/* The counter is a shared file and needs no lock, so no stopped process can hold it up. It is not
 * synced; after a power cut, the highest id recorded in the history keeps it from going back. */
int64_t audit_request_id(struct audit_writer *writer)
{
    AUTO_FD int fd =
        open(writer->counter_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return -errno;
    /* Another run may do the same, so this appends: it must not overwrite a count. */
    int64_t last = 0;
    if (file.st_size < (off_t)sizeof last && write(fd, &last, sizeof last) < 0)
        return -errno;
    _Atomic int64_t *counter = mmap(NULL, sizeof last, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (counter == MAP_FAILED)
        return -errno;
    int64_t id;
    do
        id = (last > writer->last_request && last < INT64_MAX ? last : writer->last_request) + 1;
    while (!atomic_compare_exchange_weak(counter, &last, id));
    munmap(counter, sizeof last);
    return id;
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
