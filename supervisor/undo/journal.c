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
#include <sys/eventfd.h>

#define STANDARD_CAP (10LL << 30)

enum { PASS_EVERY_MS = 250, SPARES_EVERY_MS = 5000 };

struct journal {
    struct journal_deps deps;
    struct string_list skipped; /* real paths */
    struct writer_watch *watch;
    struct journal_dir dir;
    struct recorder recorder;
    struct path_classifier classifier;

    pthread_mutex_t lock; /* for opening, checkpoints and finishing */
    atomic_bool open;
    atomic_bool finished;
    int checkpoints;
    pid_t crash_marker;

    atomic_bool changed; /* since end states were last recorded */
    int wake;            /* an eventfd, written when that becomes true */
    atomic_bool told_of_loss;
    atomic_bool told_of_watches;
};

struct journal *journal_new(struct journal_deps deps)
{
    struct journal *journal = memory_new(sizeof *journal);
    journal->deps = deps;
    journal->watch = writer_watch_new();
    journal->wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    pthread_mutex_init(&journal->lock, NULL);
    for (size_t i = 0; i < deps.settings->undo_skipped.count; i++) {
        AUTO_FREE char *path = io_real_path(deps.settings->undo_skipped.items[i]);
        if (!path_within(deps.run->workspace, path))
            string_list_give(&journal->skipped, TAKE(path));
    }
    return journal;
}

bool journal_skips(const struct journal *journal, const char *path)
{
    for (size_t i = 0; i < journal->skipped.count; i++)
        if (record_path_is_skipped(path, journal->skipped.items[i]))
            return true;
    return false;
}

bool journal_has_gaps(const struct journal *journal)
{
    return journal->told_of_loss;
}

void journal_opening(struct journal *journal)
{
    writer_watch_opening(journal->watch);
}

void journal_opened(struct journal *journal, int fd, int folder, bool journalled)
{
    writer_watch_opened(journal->watch, fd, folder, journalled);
    if (writer_watch_is_out_of_watches(journal->watch) &&
        !atomic_exchange(&journal->told_of_watches, true))
        notices_announce(journal->deps.notices, "undo",
                         "no inotify watch is left, so undo cannot tell your edits from the run's "
                         "while the run has a file open; raise fs.inotify.max_user_watches and "
                         "max_user_instances");
}

static void await_activity(struct journal *journal)
{
    struct pollfd fds[] = { { .fd = journal->wake, .events = POLLIN },
                            { .fd = writer_watch_fd(journal->watch), .events = POLLIN } };
    eventfd_t ignored;
    poll(fds, COUNT_OF(fds),
         saved_files_has_spares(&journal->recorder.files) ? SPARES_EVERY_MS : -1);
    poll(NULL, 0, PASS_EVERY_MS);
    eventfd_read(journal->wake, &ignored);
}

/* Records end states a few times a second while files change or close, and else sleeps. */
static void *record_end_states(void *data)
{
    struct journal *journal = data;
    struct error ignored;
    /* The broker thread that started this one keeps changing its umask. */
    if (unshare(CLONE_FS) == 0)
        umask(S_IRWXG | S_IRWXO);
    journal_dir_expire_if_due();
    for (;;) {
        await_activity(journal);
        bool saw_close = writer_watch_saw_close(journal->watch);
        if (!journal->finished && (atomic_exchange(&journal->changed, false) || saw_close))
            end_state_record(&journal->recorder, false, &ignored);
        pthread_mutex_lock(&journal->lock);
        bool finished = journal->finished;
        if (!finished)
            end_state_drop_spares(&journal->recorder, clock_steady_ms());
        pthread_mutex_unlock(&journal->lock);
        if (finished)
            return NULL;
    }
}

static int open_locked(struct journal *journal, struct error *error)
{
    if (journal->open)
        return 0;
    int result = journal_dir_create(&journal->dir, journal->deps.run, error);
    if (result < 0)
        return result;

    const char *workspace = journal->deps.run->workspace;
    journal_dir_append(&journal->dir,
                       &(struct journal_record){ RECORD_WORKSPACE, .path = workspace,
                                                 .info = nofollow_stat_path(workspace) });
    recorder_init(&journal->recorder, &journal->dir,
                  journal->deps.settings->limits[LIMIT_JOURNAL] ?: STANDARD_CAP, 0);
    journal->recorder.watch = journal->watch;
    journal->classifier = path_classifier_of(journal->deps.run);
    journal->recorder.classifier = &journal->classifier;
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

bool journal_has_link(struct journal *journal, int fd)
{
    struct file_stat info;
    return journal->open && nofollow_stat(fd, "", &info) == 0 && info.links == 1 &&
           content_store_has_link(&journal->recorder.store, &info.identity);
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
    if (!atomic_exchange(&journal->changed, true))
        eventfd_write(journal->wake, 1);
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
        writer_watch_clear(journal->watch);
        crash_marker_stop(journal->crash_marker);
        end_state_drop_spares(&journal->recorder, INT64_MAX);
    }
    journal->finished = true;
    pthread_mutex_unlock(&journal->lock);
}
