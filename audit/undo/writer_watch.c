#include "audit/undo/writer_watch.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/inotify.h>

/* Watches come from an allowance that the user's editor and the run itself need too. */
enum { MAX_WATCHES = 2000, CLOSING_MS = 100 };

/* inotify merges an event with an equal one before it, so two closes could count as one. A watch on
 * the file's folder reports each close once more, and so keeps them apart. */
struct watched_folder {
    int wd;
    unsigned files;
};

struct watched_file {
    struct file_id identity;
    int wd; /* -1 if it could not be watched. It is listed even so, lest a later watch see closes
             * whose opens were not counted */
    struct watched_folder *folder; /* or NULL */
    unsigned opens;
    unsigned closes;
};

struct writer_watch {
    int inotify;
    atomic_uint opening; /* opens that may have been made and are not counted yet */
    atomic_bool is_out_of_watches;
    pthread_mutex_t lock; /* for all that follows */
    struct hash_table by_identity;
    struct hash_table by_wd;
    struct hash_table folders; /* by wd */
    bool saw_close;
};

struct writer_watch *writer_watch_new(void)
{
    struct writer_watch *watch = memory_new(sizeof *watch);
    watch->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    pthread_mutex_init(&watch->lock, NULL);
    return watch;
}

static struct watched_file *find(const struct writer_watch *watch, const struct file_stat *info)
{
    return hash_table_get(&watch->by_identity, &info->identity, sizeof info->identity);
}

static void remove_file(struct writer_watch *watch, struct watched_file *file)
{
    if (file->folder)
        file->folder->files--;
    if (hash_table_remove(&watch->by_wd, &file->wd, sizeof file->wd))
        inotify_rm_watch(watch->inotify, file->wd);
    free(hash_table_remove(&watch->by_identity, &file->identity, sizeof file->identity));
}

static struct watched_file *add_file(struct writer_watch *watch, int fd,
                                     const struct file_stat *info)
{
    struct watched_file *file = find(watch, info);
    if (file)
        return file;
    file = memory_new(sizeof *file);
    *file = (struct watched_file){ info->identity, .wd = -1 };
    if (watch->by_wd.count + watch->folders.count < MAX_WATCHES) {
        file->wd =
            inotify_add_watch(watch->inotify, fd_path(fd).text, IN_CLOSE_WRITE | IN_MASK_CREATE);
        if (file->wd < 0 && (watch->inotify < 0 || errno == ENOSPC))
            watch->is_out_of_watches = true;
    }
    if (file->wd >= 0)
        hash_table_put(&watch->by_wd, &file->wd, sizeof file->wd, file);
    hash_table_put(&watch->by_identity, &file->identity, sizeof file->identity, file);
    return file;
}

static void add_folder(struct writer_watch *watch, struct watched_file *file, int pinned)
{
    if (file->wd < 0 || file->folder || pinned < 0)
        return;
    int wd = inotify_add_watch(watch->inotify, fd_path(pinned).text, IN_CLOSE_WRITE | IN_ONLYDIR);
    if (wd < 0)
        return;
    if (!(file->folder = hash_table_get(&watch->folders, &wd, sizeof wd))) {
        file->folder = memory_copy(&(struct watched_folder){ .wd = wd }, sizeof *file->folder);
        hash_table_put(&watch->folders, &wd, sizeof wd, file->folder);
    }
    file->folder->files++;
}

static void remove_unused_folders(struct writer_watch *watch)
{
    for (struct hash_cursor at = { 0 }; hash_table_next(&watch->folders, &at);) {
        const struct watched_folder *folder = at.value;
        if (folder->files)
            continue;
        inotify_rm_watch(watch->inotify, folder->wd);
        free(hash_table_remove(&watch->folders, &folder->wd, sizeof folder->wd));
    }
}

static void read_events(struct writer_watch *watch)
{
    char bytes[8192];
    for (ssize_t size; (size = read(watch->inotify, bytes, sizeof bytes)) > 0;) {
        struct inotify_event event;
        for (size_t at = 0; at < (size_t)size; at += sizeof event + event.len) {
            memcpy(&event, bytes + at, sizeof event);
            struct watched_file *file = hash_table_get(&watch->by_wd, &event.wd, sizeof event.wd);
            if (file && (event.mask & IN_CLOSE_WRITE)) {
                file->closes++;
                watch->saw_close = true;
            } else if (file && (event.mask & IN_IGNORED)) {
                remove_file(watch, file);
            }
        }
    }
}

void writer_watch_opening(struct writer_watch *watch)
{
    watch->opening++;
}

void writer_watch_opened(struct writer_watch *watch, int fd, int folder, bool begins)
{
    struct file_stat info;
    if (fd >= 0 && nofollow_stat(fd, "", &info) == 0 && S_ISREG(info.mode)) {
        int access = fcntl(fd, F_GETFL) & O_ACCMODE;
        pthread_mutex_lock(&watch->lock);
        struct watched_file *file = begins ? add_file(watch, fd, &info) : find(watch, &info);
        if (file) {
            add_folder(watch, file, folder);
            file->opens += access == O_WRONLY || access == O_RDWR;
        }
        pthread_mutex_unlock(&watch->lock);
    }
    watch->opening--;
}

void writer_watch_add(struct writer_watch *watch, int pinned, const struct file_stat *info)
{
    if (!watch || !S_ISREG(info->mode))
        return;
    pthread_mutex_lock(&watch->lock);
    add_file(watch, pinned, info);
    pthread_mutex_unlock(&watch->lock);
}

/* still_open is how many of the run's opens are known not to be closed. */
static unsigned take_excess(struct watched_file *file, unsigned still_open)
{
    if (!file || file->closes + still_open <= file->opens)
        return 0;
    unsigned excess = file->closes + still_open - file->opens;
    file->opens += excess;
    return excess;
}

static bool all_closed(const struct watched_file *file)
{
    return file && file->wd >= 0 && file->closes >= file->opens;
}

/* Whether the file has a writer although all that the run opened is closed. */
static bool has_uncounted_writer(const struct writer_watch *watch, const struct watched_file *file,
                                 int pinned)
{
    if (!all_closed(file))
        return false;
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    return nofollow_writers(fd) == WRITERS_SOME && !watch->opening;
}

unsigned writer_watch_others(struct writer_watch *watch, int pinned, const struct file_stat *info,
                             enum own_writers own)
{
    if (!watch || !S_ISREG(info->mode))
        return 0;
    unsigned others = 0;
    pthread_mutex_lock(&watch->lock);
    /* The kernel reports a close before it stops counting the writer, hence the wait. */
    for (int waited_ms = 0; find(watch, info); waited_ms++) {
        read_events(watch);
        struct watched_file *file = find(watch, info);
        others += take_excess(file, own == OWN_ONE_OPEN);
        if (own != OWN_AT_REST || !has_uncounted_writer(watch, file, pinned))
            break;
        if (waited_ms == CLOSING_MS) {
            file->opens++;
            others++;
            break;
        }
        pthread_mutex_unlock(&watch->lock);
        poll(NULL, 0, 1);
        pthread_mutex_lock(&watch->lock);
    }
    pthread_mutex_unlock(&watch->lock);
    return others;
}

static bool is_still_true(int fd, const struct file_stat *info)
{
    struct file_stat now;
    return nofollow_stat(fd, "", &now) < 0 || file_stat_unwritten(&now, info);
}

/* The order matters. Whoever wrote before info was taken either still has the file open, or has
 * caused an event by the time that the events are read. */
bool writer_watch_end(struct writer_watch *watch, int fd, const struct file_stat *info,
                      unsigned *others)
{
    *others = 0;
    if (!watch)
        return nofollow_writers(fd) != WRITERS_SOME && is_still_true(fd, info);
    pthread_mutex_lock(&watch->lock);
    enum writers writers = nofollow_writers(fd);
    read_events(watch);
    struct watched_file *file = find(watch, info);
    *others = take_excess(file, 0);
    bool closed = writers == WRITERS_UNKNOWN ? !file || all_closed(file) : writers == WRITERS_NONE;
    bool ended = closed && is_still_true(fd, info);
    if (ended && file)
        remove_file(watch, file);
    pthread_mutex_unlock(&watch->lock);
    return ended;
}

void writer_watch_forget(struct writer_watch *watch, const struct file_stat *info)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    struct watched_file *file = find(watch, info);
    if (file)
        remove_file(watch, file);
    pthread_mutex_unlock(&watch->lock);
}

void writer_watch_clear(struct writer_watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    for (struct hash_cursor at = { 0 }; hash_table_next(&watch->by_identity, &at);)
        remove_file(watch, at.value);
    remove_unused_folders(watch);
    pthread_mutex_unlock(&watch->lock);
}

bool writer_watch_is_out_of_watches(const struct writer_watch *watch)
{
    return watch->is_out_of_watches;
}

int writer_watch_fd(const struct writer_watch *watch)
{
    return watch->inotify;
}

bool writer_watch_saw_close(struct writer_watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    read_events(watch);
    remove_unused_folders(watch);
    bool saw_close = watch->saw_close;
    watch->saw_close = false;
    pthread_mutex_unlock(&watch->lock);
    return saw_close;
}
