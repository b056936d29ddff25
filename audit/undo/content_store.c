#include "audit/undo/content_store.h"

#include "share/base/memory.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <sys/statvfs.h>

/* Spare versions are those between checkpoints. They serve `undo --to TIME`, and are kept while
 * they cost little: small files that have stood for a while, or that change at a person's pace. */
enum {
    SPARE_MOST_BYTES = 1 << 20,
    SPARE_SHARE_OF_CAP = 8,
    SPARE_AGE_MS = 10000,
    SPARE_EVERY_MS = 50,
    SPARE_BURST = 200,
};

enum { MIN_CHARGE = 4096, LARGE_COPY = 1 << 20, DISK_RESERVE = 64 << 20 };

void keeper_init(struct keeper *keeper, const struct shelf *shelf, int64_t cap)
{
    *keeper = (struct keeper){ .shelf = shelf, .cap = cap, .lock = PTHREAD_MUTEX_INITIALIZER };
    keeper->next_number = (uint64_t)record_clock_ns();
}

void keeper_release(struct keeper *keeper)
{
    hash_table_release(&keeper->covered, NULL);
    hash_table_release(&keeper->fresh, NULL);
    hash_table_release(&keeper->linked, free);
}

uint64_t keeper_number(struct keeper *keeper)
{
    return keeper->next_number++;
}

bool keeper_covers(struct keeper *keeper, const struct file_stat *facts)
{
    pthread_mutex_lock(&keeper->lock);
    bool covered = hash_table_get(&keeper->covered, &facts->identity, sizeof facts->identity);
    pthread_mutex_unlock(&keeper->lock);
    return covered;
}

static bool affords_spare(struct keeper *keeper, const struct file_stat *facts, int64_t charge)
{
    if (facts->size > SPARE_MOST_BYTES || facts->links > 1 ||
        keeper->spare_used + charge > keeper->cap / SPARE_SHARE_OF_CAP)
        return false;
    int64_t now_ms = clock_wall_ms();
    if (now_ms - facts->changed_ns / 1000000 < SPARE_AGE_MS) {
        int64_t full_ms = now_ms - SPARE_BURST * SPARE_EVERY_MS;
        if (keeper->spare_clock_ms < full_ms)
            keeper->spare_clock_ms = full_ms;
        if (keeper->spare_clock_ms + SPARE_EVERY_MS > now_ms)
            return false;
        keeper->spare_clock_ms += SPARE_EVERY_MS;
    }
    keeper->spare_used += charge;
    return true;
}

static bool reserve(struct keeper *keeper, const struct file_stat *facts, bool needed,
                    int64_t charge)
{
    pthread_mutex_lock(&keeper->lock);
    bool fits =
        charge <= keeper->cap - keeper->used && (needed || affords_spare(keeper, facts, charge));
    if (fits)
        keeper->used += charge;
    pthread_mutex_unlock(&keeper->lock);
    return fits;
}

/* The pinned descriptor is on the sandbox's mount, from which no link reaches the host's. So the
 * link is made from the host's path, and then checked to be that file. */
static bool link_in(const struct shelf *shelf, const char *path, const struct file_stat *facts,
                    const char *name)
{
    struct file_stat made;
    if (linkat(AT_FDCWD, path, shelf->saved, name, 0) < 0)
        return false;
    if (disk_facts(shelf->saved, name, &made) == 0 &&
        identity_equal(&made.identity, &facts->identity))
        return true;
    unlinkat(shelf->saved, name, 0);
    return false;
}

static int copy_in(const struct shelf *shelf, int from, const struct file_stat *facts,
                   const char *name)
{
    struct statvfs disk;
    if (facts->allocated > LARGE_COPY && fstatvfs(shelf->saved, &disk) == 0 && disk.f_blocks &&
        disk.f_bavail * disk.f_frsize < (uint64_t)facts->allocated + DISK_RESERVE)
        return -ENOSPC;
    AUTO_FD int to = openat(shelf->saved, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return -errno;
    int result = disk_copy(from, to);
    if (result < 0)
        unlinkat(shelf->saved, name, 0);
    return result;
}

/* A link is safe only where nothing can reach the file afterwards: no other name, and no open
 * writer. A reader can still open it again through /proc, and keeper_detach sees to that. */
static int store(struct keeper *keeper, int pinned, const char *path, const struct file_stat *facts,
                 bool leaving, struct kept *kept)
{
    AUTO_FD int from = disk_open(pinned, O_RDONLY);
    if (from < 0)
        return from;
    uint64_t number = keeper_number(keeper);
    struct saved_name name = shelf_name(number);
    kept->linked = leaving && facts->links == 1 && !disk_has_writer(from) &&
                   link_in(keeper->shelf, path, facts, name.text);
    int result = kept->linked ? 0 : copy_in(keeper->shelf, from, facts, name.text);
    if (result == 0)
        kept->number = number;
    return result;
}

int keeper_save(struct keeper *keeper, int pinned, const char *path, const struct file_stat *facts,
                bool leaving, struct kept *kept, struct error *error)
{
    *kept = (struct kept){ 0 };
    if (!S_ISREG(facts->mode) || !facts->size)
        return 0;
    bool needed = !keeper_covers(keeper, facts);
    int64_t charge = facts->allocated > MIN_CHARGE ? facts->allocated : MIN_CHARGE;
    if (!reserve(keeper, facts, needed, charge))
        return needed ? error_message(error, EDQUOT,
                                      "cannot save %s (%s) for undo: `limit journal` is %s", path,
                                      size_label(facts->size).text, size_label(keeper->cap).text)
                      : 0;
    kept->charge = charge;
    int result = store(keeper, pinned, path, facts, leaving, kept);
    if (result == 0)
        return 0;
    keeper_discard(keeper, kept);
    *kept = (struct kept){ 0 };
    return needed ? error_errno(error, result, "cannot save %s for undo", path) : 0;
}

void keeper_commit(struct keeper *keeper, const struct file_stat *facts, const struct kept *kept,
                   bool gone)
{
    const struct identity *key = &facts->identity;
    if (!S_ISREG(facts->mode))
        return;
    pthread_mutex_lock(&keeper->lock);
    if (gone) {
        hash_table_remove(&keeper->covered, key, sizeof *key);
        hash_table_remove(&keeper->fresh, key, sizeof *key);
    } else {
        hash_table_put(&keeper->covered, key, sizeof *key, keeper);
    }
    if (kept->linked)
        free(hash_table_put(&keeper->linked, key, sizeof *key,
                            memory_copy(&kept->number, sizeof kept->number)));
    pthread_mutex_unlock(&keeper->lock);
}

void keeper_discard(struct keeper *keeper, const struct kept *kept)
{
    if (kept->number)
        unlinkat(keeper->shelf->saved, shelf_name(kept->number).text, 0);
    pthread_mutex_lock(&keeper->lock);
    keeper->used -= kept->charge;
    pthread_mutex_unlock(&keeper->lock);
}

void keeper_note_made(struct keeper *keeper, const struct file_stat *facts)
{
    if (!S_ISREG(facts->mode))
        return;
    pthread_mutex_lock(&keeper->lock);
    hash_table_put(&keeper->covered, &facts->identity, sizeof facts->identity, keeper);
    hash_table_put(&keeper->fresh, &facts->identity, sizeof facts->identity, keeper);
    pthread_mutex_unlock(&keeper->lock);
}

bool keeper_is_fresh(struct keeper *keeper, const struct file_stat *facts)
{
    pthread_mutex_lock(&keeper->lock);
    bool fresh = hash_table_get(&keeper->fresh, &facts->identity, sizeof facts->identity);
    pthread_mutex_unlock(&keeper->lock);
    return fresh;
}

void keeper_age(struct keeper *keeper)
{
    pthread_mutex_lock(&keeper->lock);
    hash_table_release(&keeper->fresh, NULL);
    pthread_mutex_unlock(&keeper->lock);
}

void keeper_uncover(struct keeper *keeper)
{
    pthread_mutex_lock(&keeper->lock);
    hash_table_release(&keeper->covered, NULL);
    pthread_mutex_unlock(&keeper->lock);
}

int keeper_detach(struct keeper *keeper, int pinned, const struct file_stat *facts,
                  struct error *error)
{
    const struct shelf *shelf = keeper->shelf;
    const struct identity *key = &facts->identity;
    pthread_mutex_lock(&keeper->lock);
    const uint64_t *number = hash_table_get(&keeper->linked, key, sizeof *key);
    pthread_mutex_unlock(&keeper->lock);
    if (!number)
        return 0;
    AUTO_FD int from = disk_open(pinned, O_RDONLY);
    struct saved_name copy = shelf_name(keeper_number(keeper)), name = shelf_name(*number);
    int result = from < 0 ? from : copy_in(shelf, from, facts, copy.text);
    if (result == 0 && renameat(shelf->saved, copy.text, shelf->saved, name.text) < 0)
        result = -errno;
    if (result < 0)
        return error_errno(error, result, "cannot save a deleted file for undo");
    pthread_mutex_lock(&keeper->lock);
    free(hash_table_remove(&keeper->linked, key, sizeof *key));
    pthread_mutex_unlock(&keeper->lock);
    return 0;
}
