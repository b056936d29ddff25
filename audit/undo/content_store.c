/* A save has three steps, in this order:
 *
 * 1. Look for an equal content that is already stored. A hash of a few samples finds candidates,
 *    and their bytes decide.
 * 2. Reserve room under the cap, with the mutex held, so that parallel saves cannot exceed it
 *    together.
 * 3. Copy or hard-link the content, without the mutex, so that a large file delays only changes
 *    to itself. The recorder writes the record that names the content only after this, so a kill
 *    can leave unused content but never a record without its content. */
#include "audit/undo/content_store.h"

#include "share/base/memory.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <sys/statvfs.h>

/* Optional versions serve `undo --to TIME`. They are saved while they cost little: for small
 * files, within a share of the cap, and rate-limited unless the file has been unchanged for a
 * while. Those between two steps serve `undo --step`, and have no rate limit. They may be larger,
 * within half of that share. */
enum {
    STEP_MAX_BYTES = 4 << 20,
    OPTIONAL_MAX_BYTES = 1 << 20,
    OPTIONAL_SHARE_OF_CAP = 8,
    OPTIONAL_AGE_MS = 10000,
    OPTIONAL_EVERY_MS = 50,
    OPTIONAL_BURST = 200,
};

enum { MIN_CHARGE = 4096, LARGE_COPY = 1 << 20, DISK_RESERVE = 64 << 20 };

/* Contents leave part of the cap to the log, so that changes are still recorded once a loss has
 * been accepted. */
enum { LOG_SHARE_OF_CAP = 16, LOG_BYTES_A_CHANGE = 2048 };

/* A small file that is being deleted is linked unread, since reading would cost more than it
 * saves. */
enum { SAMPLES = 4, SAMPLE_BYTES = 1024, MAX_CANDIDATES = 16, UNREAD_MAX_BYTES = 64 << 10 };

struct stored_content {
    uint64_t number;
    uint64_t sample;   /* or 0 */
    uint64_t previous; /* the number of an older content with the same sample, or 0 */
    unsigned references;
    int64_t charge;
    bool optional;
    struct file_id linked; /* the file that it is a hard link to, or zeros */
};

void content_store_init(struct content_store *store, const struct journal_dir *journal, int64_t cap)
{
    *store =
        (struct content_store){ .journal = journal, .cap = cap, .lock = PTHREAD_MUTEX_INITIALIZER };
    store->next_number = (uint64_t)record_clock_ns();
}

void content_store_release(struct content_store *store)
{
    hash_table_release(&store->by_sample, NULL);
    hash_table_release(&store->linked_files, NULL);
    hash_table_release(&store->contents, free);
}

uint64_t content_store_next_number(struct content_store *store)
{
    return store->next_number++;
}

static struct stored_content *find(const struct content_store *store, uint64_t number)
{
    return hash_table_get(&store->contents, &number, sizeof number);
}

/* The records since the last end states count twice, since their end states are still to come. */
static int64_t log_charge(const struct content_store *store)
{
    return 2 * lseek(store->journal->log, 0, SEEK_END) - store->settled_log_bytes;
}

bool content_store_log_fits(struct content_store *store)
{
    int64_t charge = log_charge(store) + LOG_BYTES_A_CHANGE;
    pthread_mutex_lock(&store->lock);
    bool fits = charge <= store->cap - store->used;
    pthread_mutex_unlock(&store->lock);
    return fits;
}

static bool can_afford_optional(struct content_store *store, const struct file_stat *info,
                                int64_t charge, unsigned flags)
{
    int64_t share = store->cap / OPTIONAL_SHARE_OF_CAP / (info->size > OPTIONAL_MAX_BYTES ? 2 : 1);
    if (store->optional_used + charge > share)
        return false;
    int64_t now_ms = clock_wall_ms();
    if (!(flags & SAVE_STEP) && now_ms - info->changed_ns / 1000000 < OPTIONAL_AGE_MS) {
        /* A token bucket, kept as a clock: each save advances it, and it may lag by one burst. */
        int64_t full_ms = now_ms - OPTIONAL_BURST * OPTIONAL_EVERY_MS;
        if (store->optional_clock_ms < full_ms)
            store->optional_clock_ms = full_ms;
        if (store->optional_clock_ms + OPTIONAL_EVERY_MS > now_ms)
            return false;
        store->optional_clock_ms += OPTIONAL_EVERY_MS;
    }
    return true;
}

static void charge(struct content_store *store, const struct stored_content *content, int sign)
{
    store->used += sign * content->charge;
    store->optional_used += content->optional ? sign * content->charge : 0;
}

static bool reserve(struct content_store *store, const struct file_stat *info,
                    const struct stored_content *content, unsigned flags)
{
    int64_t room = store->cap - store->cap / LOG_SHARE_OF_CAP - log_charge(store);
    pthread_mutex_lock(&store->lock);
    bool fits = content->charge <= room - store->used &&
                (!content->optional || can_afford_optional(store, info, content->charge, flags));
    if (fits)
        charge(store, content, 1);
    pthread_mutex_unlock(&store->lock);
    return fits;
}

static void unindex(struct content_store *store, const struct stored_content *content)
{
    const uint64_t *sample = &content->sample;
    struct stored_content *newer = hash_table_get(&store->by_sample, sample, sizeof *sample);
    if (newer == content && content->previous)
        hash_table_put(&store->by_sample, sample, sizeof *sample, find(store, content->previous));
    else if (newer == content)
        hash_table_remove(&store->by_sample, sample, sizeof *sample);
    while (newer && newer->previous != content->number)
        newer = find(store, newer->previous);
    if (newer)
        newer->previous = content->previous;
    hash_table_remove(&store->linked_files, &content->linked, sizeof content->linked);
    hash_table_remove(&store->contents, &content->number, sizeof content->number);
}

void content_store_unref(struct content_store *store, uint64_t number)
{
    pthread_mutex_lock(&store->lock);
    struct stored_content *content = find(store, number);
    bool unused = content && !--content->references;
    if (unused) {
        unindex(store, content);
        charge(store, content, -1);
    }
    pthread_mutex_unlock(&store->lock);
    if (!unused)
        return;
    unlinkat(store->journal->saved, journal_dir_content_name(number).text, 0);
    free(content);
}

static uint64_t take_sample(int fd, int64_t size)
{
    char bytes[SAMPLES * SAMPLE_BYTES];
    bool whole = size <= (int64_t)sizeof bytes;
    ssize_t length = whole ? pread(fd, bytes, sizeof bytes, 0) : 0;
    for (int i = 0; !whole && i < SAMPLES; i++) {
        off_t at = (size - SAMPLE_BYTES) / (SAMPLES - 1) * i;
        ssize_t got = pread(fd, bytes + length, SAMPLE_BYTES, at);
        length += got > 0 ? got : 0;
    }
    return (keyed_hash(bytes, length > 0 ? (size_t)length : 0) + 2 * (uint64_t)size) | 1;
}

/* Returns the number of an equal content, with a reference, or 0. */
static uint64_t find_equal(struct content_store *store, int fd, uint64_t sample)
{
    uint64_t candidates[MAX_CANDIDATES], found = 0;
    size_t count = 0;
    pthread_mutex_lock(&store->lock);
    for (struct stored_content *content = hash_table_get(&store->by_sample, &sample, sizeof sample);
         content && count < MAX_CANDIDATES; content = find(store, content->previous)) {
        content->references++;
        candidates[count++] = content->number;
    }
    pthread_mutex_unlock(&store->lock);
    for (size_t i = 0; i < count; i++) {
        AUTO_FD int stored = found ? -1 : journal_dir_open_content(store->journal, candidates[i]);
        if (stored >= 0 && nofollow_same_content(stored, fd))
            found = candidates[i];
        else
            content_store_unref(store, candidates[i]);
    }
    return found;
}

/* The pinned descriptor is on the sandbox's mount, and link(2) cannot cross mounts. So the link
 * is made from the host's path, and then checked to be the same file. */
static bool link_in(const struct journal_dir *journal, const char *path,
                    const struct file_stat *info, const char *name)
{
    struct file_stat made;
    if (linkat(AT_FDCWD, path, journal->saved, name, 0) < 0)
        return false;
    if (nofollow_stat(journal->saved, name, &made) == 0 &&
        file_id_equal(&made.identity, &info->identity))
        return true;
    unlinkat(journal->saved, name, 0);
    return false;
}

static int copy_in(const struct journal_dir *journal, int from, const struct file_stat *info,
                   const char *name)
{
    struct statvfs disk;
    bool would_fill_disk = info->allocated > LARGE_COPY && fstatvfs(journal->saved, &disk) == 0 &&
                           disk.f_blocks &&
                           disk.f_bavail * disk.f_frsize < (uint64_t)info->allocated + DISK_RESERVE;
    if (would_fill_disk)
        return -ENOSPC;
    AUTO_FD int to = openat(journal->saved, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return -errno;
    int result = nofollow_copy(from, to);
    if (result < 0)
        unlinkat(journal->saved, name, 0);
    return result;
}

/* A hard link is safe only if nothing can write the file afterwards: it has no other name and no
 * open writer. A reader can still reopen it for writing through /proc; content_store_detach
 * handles that. */
static int link_or_copy(struct content_store *store, int from, const char *path,
                        const struct file_stat *info, bool deleting, struct stored_content content)
{
    struct content_name name = journal_dir_content_name(content.number);
    bool linked = deleting && info->links == 1 && nofollow_writers(from) == WRITERS_NONE &&
                  link_in(store->journal, path, info, name.text);
    int result = linked ? 0 : copy_in(store->journal, from, info, name.text);
    pthread_mutex_lock(&store->lock);
    if (result < 0) {
        charge(store, &content, -1);
    } else {
        struct stored_content *stored = memory_copy(&content, sizeof content);
        hash_table_put(&store->contents, &stored->number, sizeof stored->number, stored);
        const struct stored_content *older =
            stored->sample
                ? hash_table_put(&store->by_sample, &stored->sample, sizeof stored->sample, stored)
                : NULL;
        stored->previous = older ? older->number : 0;
        if (linked) {
            stored->linked = info->identity;
            hash_table_put(&store->linked_files, &stored->linked, sizeof stored->linked, stored);
        }
    }
    pthread_mutex_unlock(&store->lock);
    return result;
}

int content_store_save(struct content_store *store, int pinned, const char *path,
                       const struct file_stat *info, unsigned flags, uint64_t *number,
                       struct error *error)
{
    bool needed = flags & SAVE_NEEDED, deleting = flags & SAVE_DELETING;
    bool cheap = flags & SAVE_STEP ? info->size <= STEP_MAX_BYTES || (deleting && info->links <= 1)
                                   : info->size <= OPTIONAL_MAX_BYTES && info->links <= 1;
    *number = 0;
    if (!S_ISREG(info->mode) || !info->size || (!needed && !cheap))
        return 0;
    struct stored_content content = {
        .number = content_store_next_number(store),
        .references = 1,
        .charge = info->allocated > MIN_CHARGE ? info->allocated : MIN_CHARGE,
        .optional = !needed,
    };
    if (!needed && !reserve(store, info, &content, flags))
        return 0;
    AUTO_FD int from = nofollow_reopen(pinned, O_RDONLY);
    if (from >= 0 && (!deleting || info->size > UNREAD_MAX_BYTES)) {
        content.sample = take_sample(from, info->size);
        *number = find_equal(store, from, content.sample);
    }
    int result = from < 0 ? from : 0;
    if (result == 0 && !*number) {
        if (needed && !reserve(store, info, &content, flags))
            return error_message(error, EDQUOT,
                                 "cannot save %s (%s) for undo: `limit journal` is %s", path,
                                 size_label(info->size).text, size_label(store->cap).text);
        result = link_or_copy(store, from, path, info, deleting, content);
        *number = result == 0 ? content.number : 0;
    } else if (!needed) {
        pthread_mutex_lock(&store->lock);
        charge(store, &content, -1);
        pthread_mutex_unlock(&store->lock);
    }
    return needed && result < 0 ? error_errno(error, result, "cannot save %s for undo", path) : 0;
}

bool content_store_has_link(struct content_store *store, const struct file_id *file)
{
    pthread_mutex_lock(&store->lock);
    bool linked = hash_table_get(&store->linked_files, file, sizeof *file);
    pthread_mutex_unlock(&store->lock);
    return linked;
}

int content_store_detach(struct content_store *store, int pinned, const struct file_stat *info,
                         struct error *error)
{
    const struct journal_dir *journal = store->journal;
    const struct file_id *key = &info->identity;
    pthread_mutex_lock(&store->lock);
    struct stored_content *content = hash_table_get(&store->linked_files, key, sizeof *key);
    if (content)
        content->references++;
    pthread_mutex_unlock(&store->lock);
    if (!content)
        return 0;
    AUTO_FD int from = nofollow_reopen(pinned, O_RDONLY);
    struct content_name copy = journal_dir_content_name(content_store_next_number(store)),
                        name = journal_dir_content_name(content->number);
    int result = from < 0 ? from : copy_in(journal, from, info, copy.text);
    if (result == 0 && renameat(journal->saved, copy.text, journal->saved, name.text) < 0)
        result = -errno;
    if (result == 0) {
        pthread_mutex_lock(&store->lock);
        hash_table_remove(&store->linked_files, key, sizeof *key);
        content->linked = (struct file_id){ 0 };
        pthread_mutex_unlock(&store->lock);
    }
    content_store_unref(store, content->number);
    return result < 0 ? error_errno(error, result, "cannot save a deleted file for undo") : 0;
}
