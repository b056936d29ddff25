/* Undo must be exact at checkpoints, and the start of the run is one. So the first change to a
 * file after a checkpoint requires a save, and the change is refused if that fails. Later
 * changes until the next checkpoint get optional saves.
 *
 * A save has three steps, in this order:
 *
 * 1. Reserve room under the cap, with the mutex held, so that parallel saves cannot exceed it
 *    together.
 * 2. Copy or hard-link the content, without the mutex, so that a large file delays only changes
 *    to itself. The recorder writes the record that names the content only after this, so a kill
 *    can leave unused content but never a record without its content.
 * 3. Commit or discard once the result of the change is known. A file counts as saved only on
 *    commit, because replay ignores the records of a change that failed. */
#include "audit/undo/content_store.h"

#include "share/base/memory.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <sys/statvfs.h>

/* Optional versions serve `undo --to TIME`. They are saved while they cost little: for small
 * files, within a share of the cap, and rate-limited unless the file has been unchanged for a
 * while. */
enum {
    OPTIONAL_MAX_BYTES = 1 << 20,
    OPTIONAL_SHARE_OF_CAP = 8,
    OPTIONAL_AGE_MS = 10000,
    OPTIONAL_EVERY_MS = 50,
    OPTIONAL_BURST = 200,
};

enum { MIN_CHARGE = 4096, LARGE_COPY = 1 << 20, DISK_RESERVE = 64 << 20 };

void content_store_init(struct content_store *store, const struct journal_dir *journal, int64_t cap)
{
    *store =
        (struct content_store){ .journal = journal, .cap = cap, .lock = PTHREAD_MUTEX_INITIALIZER };
    store->next_number = (uint64_t)record_clock_ns();
}

void content_store_release(struct content_store *store)
{
    hash_table_release(&store->saved_files, NULL);
    hash_table_release(&store->new_files, NULL);
    hash_table_release(&store->linked_files, free);
}

uint64_t content_store_next_number(struct content_store *store)
{
    return store->next_number++;
}

bool content_store_is_saved(struct content_store *store, const struct file_stat *info)
{
    pthread_mutex_lock(&store->lock);
    bool saved = hash_table_get(&store->saved_files, &info->identity, sizeof info->identity);
    pthread_mutex_unlock(&store->lock);
    return saved;
}

static bool can_afford_optional(struct content_store *store, const struct file_stat *info,
                                int64_t charge)
{
    bool share_exhausted = store->optional_used + charge > store->cap / OPTIONAL_SHARE_OF_CAP;
    if (info->size > OPTIONAL_MAX_BYTES || info->links > 1 || share_exhausted)
        return false;
    int64_t now_ms = clock_wall_ms();
    if (now_ms - info->changed_ns / 1000000 < OPTIONAL_AGE_MS) {
        /* A token bucket, kept as a clock: each save advances it, and it may lag by one burst. */
        int64_t full_ms = now_ms - OPTIONAL_BURST * OPTIONAL_EVERY_MS;
        if (store->optional_clock_ms < full_ms)
            store->optional_clock_ms = full_ms;
        if (store->optional_clock_ms + OPTIONAL_EVERY_MS > now_ms)
            return false;
        store->optional_clock_ms += OPTIONAL_EVERY_MS;
    }
    store->optional_used += charge;
    return true;
}

static bool reserve(struct content_store *store, const struct file_stat *info, bool needed,
                    int64_t charge)
{
    pthread_mutex_lock(&store->lock);
    bool fits =
        charge <= store->cap - store->used && (needed || can_afford_optional(store, info, charge));
    if (fits)
        store->used += charge;
    pthread_mutex_unlock(&store->lock);
    return fits;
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
static int link_or_copy(struct content_store *store, int pinned, const char *path,
                        const struct file_stat *info, bool deleting, struct saved_content *content)
{
    AUTO_FD int from = nofollow_reopen(pinned, O_RDONLY);
    if (from < 0)
        return from;
    uint64_t number = content_store_next_number(store);
    struct content_name name = journal_dir_content_name(number);
    content->is_link = deleting && info->links == 1 && !nofollow_has_writer(from) &&
                       link_in(store->journal, path, info, name.text);
    int result = content->is_link ? 0 : copy_in(store->journal, from, info, name.text);
    if (result == 0)
        content->number = number;
    return result;
}

int content_store_save(struct content_store *store, int pinned, const char *path,
                       const struct file_stat *info, bool deleting, struct saved_content *content,
                       struct error *error)
{
    *content = (struct saved_content){ 0 };
    if (!S_ISREG(info->mode) || !info->size)
        return 0;
    bool needed = !content_store_is_saved(store, info);
    int64_t charge = info->allocated > MIN_CHARGE ? info->allocated : MIN_CHARGE;
    if (!reserve(store, info, needed, charge))
        return needed ? error_message(error, EDQUOT,
                                      "cannot save %s (%s) for undo: `limit journal` is %s", path,
                                      size_label(info->size).text, size_label(store->cap).text)
                      : 0;
    content->charge = charge;
    int result = link_or_copy(store, pinned, path, info, deleting, content);
    if (result == 0)
        return 0;
    content_store_discard(store, content);
    *content = (struct saved_content){ 0 };
    return needed ? error_errno(error, result, "cannot save %s for undo", path) : 0;
}

void content_store_commit(struct content_store *store, const struct file_stat *info,
                          const struct saved_content *content, bool gone)
{
    const struct file_id *key = &info->identity;
    if (!S_ISREG(info->mode))
        return;
    pthread_mutex_lock(&store->lock);
    if (gone) {
        hash_table_remove(&store->saved_files, key, sizeof *key);
        hash_table_remove(&store->new_files, key, sizeof *key);
    } else {
        hash_table_put(&store->saved_files, key, sizeof *key, store);
    }
    if (content->is_link)
        free(hash_table_put(&store->linked_files, key, sizeof *key,
                            memory_copy(&content->number, sizeof content->number)));
    pthread_mutex_unlock(&store->lock);
}

void content_store_discard(struct content_store *store, const struct saved_content *content)
{
    if (content->number)
        unlinkat(store->journal->saved, journal_dir_content_name(content->number).text, 0);
    pthread_mutex_lock(&store->lock);
    store->used -= content->charge;
    pthread_mutex_unlock(&store->lock);
}

void content_store_note_created(struct content_store *store, const struct file_stat *info)
{
    if (!S_ISREG(info->mode))
        return;
    pthread_mutex_lock(&store->lock);
    hash_table_put(&store->saved_files, &info->identity, sizeof info->identity, store);
    hash_table_put(&store->new_files, &info->identity, sizeof info->identity, store);
    pthread_mutex_unlock(&store->lock);
}

bool content_store_is_new(struct content_store *store, const struct file_stat *info)
{
    pthread_mutex_lock(&store->lock);
    bool is_new = hash_table_get(&store->new_files, &info->identity, sizeof info->identity);
    pthread_mutex_unlock(&store->lock);
    return is_new;
}

void content_store_forget_new(struct content_store *store)
{
    pthread_mutex_lock(&store->lock);
    hash_table_release(&store->new_files, NULL);
    pthread_mutex_unlock(&store->lock);
}

void content_store_forget_saved(struct content_store *store)
{
    pthread_mutex_lock(&store->lock);
    hash_table_release(&store->saved_files, NULL);
    pthread_mutex_unlock(&store->lock);
}

int content_store_detach(struct content_store *store, int pinned, const struct file_stat *info,
                         struct error *error)
{
    const struct journal_dir *journal = store->journal;
    const struct file_id *key = &info->identity;
    pthread_mutex_lock(&store->lock);
    const uint64_t *number = hash_table_get(&store->linked_files, key, sizeof *key);
    pthread_mutex_unlock(&store->lock);
    if (!number)
        return 0;
    AUTO_FD int from = nofollow_reopen(pinned, O_RDONLY);
    struct content_name copy = journal_dir_content_name(content_store_next_number(store)),
                        name = journal_dir_content_name(*number);
    int result = from < 0 ? from : copy_in(journal, from, info, copy.text);
    if (result == 0 && renameat(journal->saved, copy.text, journal->saved, name.text) < 0)
        result = -errno;
    if (result < 0)
        return error_errno(error, result, "cannot save a deleted file for undo");
    pthread_mutex_lock(&store->lock);
    free(hash_table_remove(&store->linked_files, key, sizeof *key));
    pthread_mutex_unlock(&store->lock);
    return 0;
}
