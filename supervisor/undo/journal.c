#include "supervisor/undo/journal.h"

#include "audit/undo/crash_marker.h"
#include "audit/undo/end_state.h"
#include "audit/undo/journal_dir.h"
#include "policies/settings.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/units.h"
#include "supervisor/process/pause.h"

#include <poll.h>
#include <sched.h>
#include <semaphore.h>

#define STANDARD_CAP (10LL << 30)

enum { QUIET_MS = 250 };

struct journal {
    struct journal_deps deps;
    int64_t cap_bytes;
    struct journal_dir dir;
    struct recorder recorder;

    pthread_mutex_t lock; /* for opening, checkpoints and finishing */
    atomic_bool open;
    bool finished;
    int checkpoints;
    pid_t crash_marker;

    atomic_uint changes; /* since the last settling */
    sem_t changed;
    atomic_bool told_of_loss;
};

struct journal *journal_new(struct journal_deps deps, int64_t cap_bytes)
{
    struct journal *journal = memory_new(sizeof *journal);
    journal->deps = deps;
    journal->cap_bytes = cap_bytes ?: STANDARD_CAP;
    pthread_mutex_init(&journal->lock, NULL);
    sem_init(&journal->changed, 0, 0);
    return journal;
}

/* Settles whenever the changes have paused, and sleeps for good while there are none. */
static void *record_end_states(void *data)
{
    struct journal *journal = data;
    struct error ignored;
    /* The broker thread that started this one keeps changing its umask. */
    if (unshare(CLONE_FS) == 0)
        umask(S_IRWXG | S_IRWXO);
    journal_dir_expire_if_due();
    for (bool finished = false; !finished;) {
        TEMP_FAILURE_RETRY(sem_wait(&journal->changed));
        for (unsigned seen = journal->changes;;) {
            poll(NULL, 0, QUIET_MS);
            if (atomic_compare_exchange_strong(&journal->changes, &seen, 0))
                break;
        }
        pthread_mutex_lock(&journal->lock);
        finished = journal->finished;
        pthread_mutex_unlock(&journal->lock);
        if (!finished)
            end_state_record(&journal->recorder, false, &ignored);
    }
    return NULL;
}

static int open_locked(struct journal *journal, struct error *error)
{

    if (journal->open)
        return 0;
    int result = journal_dir_create(&journal->dir, journal->deps.run, error);
    if (result < 0)
        return result;

    recorder_init(&journal->recorder, &journal->dir, journal->cap_bytes, 0);
    journal->crash_marker = crash_marker_start(&journal->dir, 0, journal->deps.init);
    pthread_t thread;
    if (pthread_create(&thread, NULL, record_end_states, journal) == 0)
        pthread_detach(thread);
    journal->open = true;
    return 0;
}

/* Writing to a device, a FIFO or the kernel's own files destroys nothing that could be saved. */
static bool needs_record(const struct journal_change *change)
{
    const struct journal_name *at = &change->at;
    struct stat info;
    if (!at->path || path_within(at->path, "/proc") || path_within(at->path, "/sys"))
        return false;
    if (at->object < 0 || (change->op != OP_MODIFY && change->op != OP_CREATE))
        return true;
    return fstat(at->object, &info) < 0 || (S_ISREG(info.st_mode) && info.st_nlink);
}

static void note_loss(struct journal *journal, const char *path)
{
    AUTO_FREE char *text = string_format("%s may have changed without being saved for undo", path);
    if (atomic_exchange(&journal->told_of_loss, true))
        audit_write_note(journal->deps.writer, "undo", text);
    else
        notices_announce(journal->deps.notices, "undo", text);
}

int journal_before(struct journal *journal, struct journal_change *change, uint64_t command,
                   bool lossy, struct error *error)
{
    int result = 0;
    change->saved = NULL;
    if (!needs_record(change))
        return 0;
    if (!journal->open) {
        pthread_mutex_lock(&journal->lock);
        result = open_locked(journal, error);
        pthread_mutex_unlock(&journal->lock);
    }
    if (result == 0)
        result = recorder_before(&journal->recorder, change, command, false, error);
    if (result == 0 || !lossy)
        return result;
    if (result != -EAGAIN)
        note_loss(journal, change->at.path);
    return journal->open ? recorder_before(&journal->recorder, change, command, true, error) : 0;
}

void journal_after(struct journal *journal, struct journal_change *change, int result, int opened)
{
    if (!change->saved)
        return;
    recorder_after(&journal->recorder, change, result, opened);
    if (journal->changes++ == 0)
        sem_post(&journal->changed);
}

static int checkpoint_locked(struct journal *journal, const char *name, struct error *error)
{

    if (journal->finished)
        return error_message(error, ESRCH, "the run has ended");
    int result = open_locked(journal, error);
    if (result < 0)
        return result;
    int number = ++journal->checkpoints;
    pause_begin(journal->deps.pause);
    result = end_state_checkpoint(&journal->recorder, number, name, error);
    pause_end(journal->deps.pause);
    if (result < 0)
        return result;
    if (result > 0) {
        error_prefix(error, EIO, "checkpoint %d is not complete", number);
        notices_announce(journal->deps.notices, "undo", error->message);
    }
    AUTO_FREE char *text = string_format("%d%s%s", number, name ? " " : "", name ? name : "");
    audit_write_note(journal->deps.writer, "checkpoint", text);
    return number;
}

int journal_checkpoint(struct journal *journal, const char *name, struct error *error)
{
    pthread_mutex_lock(&journal->lock);
    int result = checkpoint_locked(journal, name, error);
    pthread_mutex_unlock(&journal->lock);
    return result;
}

void journal_finish(struct journal *journal)
{
    struct error error;
    pthread_mutex_lock(&journal->lock);
    if (journal->open && !journal->finished) {
        if (end_state_record(&journal->recorder, true, &error) < 0)
            error_print(&error);
        crash_marker_stop(journal->crash_marker);
    }
    journal->finished = true;
    pthread_mutex_unlock(&journal->lock);
}
