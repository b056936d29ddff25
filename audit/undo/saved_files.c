#include "audit/undo/saved_files.h"

#include "share/base/memory.h"
#include "share/base/units.h"

#include <string.h>

enum { SPARE_MS = 20000 };

struct saved_file {
    unsigned saved_at; /* the count of checkpoints when it was saved; 0 if it must be again */
    unsigned made_at;  /* the count of passes when it was created, or 0 */
    uint64_t step;
    uint64_t copy; /* made when it was last opened, or 0 */
    int64_t copy_size;
    bool is_left; /* the writer has finished with it, and left this size and time */
    int64_t size;
    int64_t modified_ns;
};

void saved_files_init(struct saved_files *files)
{
    *files = (struct saved_files){ PTHREAD_MUTEX_INITIALIZER, .checkpoints = 1, .passes = 1 };
}

void saved_files_release(struct saved_files *files)
{
    hash_table_release(&files->files, free);
    hash_table_release(&files->spares, free);
}

/* Takes the lock. The result may be NULL unless `add`. */
static struct saved_file *lock_file(struct saved_files *files, const struct file_id *id, bool add)
{
    pthread_mutex_lock(&files->lock);
    struct saved_file *file = hash_table_get(&files->files, id, sizeof *id);
    if (!file && add)
        hash_table_put(&files->files, id, sizeof *id, file = memory_new(sizeof *file));
    return file;
}

bool saved_files_has(struct saved_files *files, const struct file_stat *info)
{
    const struct saved_file *file = lock_file(files, &info->identity, false);
    bool saved = file && file->saved_at == files->checkpoints;
    pthread_mutex_unlock(&files->lock);
    return saved;
}

uint64_t saved_files_step(struct saved_files *files, const struct file_stat *info)
{
    const struct saved_file *file = lock_file(files, &info->identity, false);
    uint64_t step = file ? file->step : 0;
    pthread_mutex_unlock(&files->lock);
    return step;
}

void saved_files_check(struct saved_files *files, const struct file_stat *info, bool edited)
{
    struct saved_file *file = lock_file(files, &info->identity, false);
    if (file && file->is_left)
        edited |= file->size != info->size || file->modified_ns != info->modified_ns;
    if (file && edited)
        file->saved_at = 0;
    pthread_mutex_unlock(&files->lock);
}

bool saved_files_note_modified(struct saved_files *files, const struct file_stat *info,
                               uint64_t step, uint64_t number)
{
    struct saved_file *file = lock_file(files, &info->identity, true);
    file->saved_at = files->checkpoints;
    file->step = step;
    file->is_left = false;
    bool had = number && file->copy == number;
    if (number) {
        file->copy = number;
        file->copy_size = info->size;
    }
    pthread_mutex_unlock(&files->lock);
    return had;
}

void saved_files_note_deleted(struct saved_files *files, const struct file_stat *info)
{
    if (!S_ISREG(info->mode))
        return;
    struct saved_file *file = lock_file(files, &info->identity, info->links > 1);
    if (info->links > 1) {
        file->saved_at = files->checkpoints;
        file->copy = 0;
    } else {
        free(hash_table_remove(&files->files, &info->identity, sizeof info->identity));
    }
    pthread_mutex_unlock(&files->lock);
}

void saved_files_note_created(struct saved_files *files, const struct file_stat *info,
                              uint64_t step)
{
    struct saved_file *file = lock_file(files, &info->identity, true);
    *file = (struct saved_file){ files->checkpoints, .made_at = files->passes, .step = step };
    pthread_mutex_unlock(&files->lock);
}

bool saved_files_is_new(struct saved_files *files, const struct file_stat *info)
{
    const struct saved_file *file = lock_file(files, &info->identity, false);
    bool is_new = file && file->made_at == files->passes;
    pthread_mutex_unlock(&files->lock);
    return is_new;
}

void saved_files_begin_pass(struct saved_files *files, bool checkpoint)
{
    pthread_mutex_lock(&files->lock);
    files->passes++;
    files->checkpoints += checkpoint;
    pthread_mutex_unlock(&files->lock);
}

void saved_files_note_left(struct saved_files *files, const char *path,
                           const struct file_stat *info)
{
    struct saved_file *file = lock_file(files, &info->identity, false);
    if (file) {
        file->is_left = true;
        file->size = info->size;
        file->modified_ns = info->modified_ns;
    }
    if (file && file->copy && file->copy_size == info->size) {
        struct spare_copy *spare = memory_new(sizeof *spare + strlen(path) + 1);
        *spare = (struct spare_copy){ info->identity, file->copy, clock_steady_ms() + SPARE_MS };
        memcpy(spare->path, path, strlen(path) + 1);
        free(hash_table_put(&files->spares, &info->identity, sizeof info->identity, spare));
    }
    pthread_mutex_unlock(&files->lock);
}

struct spare_copy **saved_files_take_spares(struct saved_files *files, int64_t now_ms)
{
    size_t count = 0;
    pthread_mutex_lock(&files->lock);
    struct spare_copy **due = memory_new((files->spares.count + 1) * sizeof(void *));
    for (struct hash_cursor at = { 0 }; hash_table_next(&files->spares, &at);) {
        struct spare_copy *spare = at.value;
        if (spare->due_ms <= now_ms)
            due[count++] = hash_table_remove(&files->spares, &spare->identity, at.key_size);
    }
    pthread_mutex_unlock(&files->lock);
    return due;
}

bool saved_files_has_spares(struct saved_files *files)
{
    pthread_mutex_lock(&files->lock);
    bool any = files->spares.count;
    pthread_mutex_unlock(&files->lock);
    return any;
}

bool saved_files_give_up(struct saved_files *files, const struct spare_copy *spare)
{
    struct saved_file *file = lock_file(files, &spare->identity, false);
    bool current = file && file->is_left && file->copy == spare->number;
    if (current)
        *file = (struct saved_file){ 0 };
    pthread_mutex_unlock(&files->lock);
    return current;
}
