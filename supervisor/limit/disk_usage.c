#include "supervisor/limit/disk_usage.h"

#include "share/base/cleanup.h"
#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

enum { BLOCK = 512, SWEEP_EVERY = 128, FEW_FILES = 16 };

struct inode_key {
    dev_t device;
    ino_t inode;
};

/* While it may be open for writing it is pinned and measured. After that its last size stands,
 * until the run deletes it. */
struct tracked_file {
    struct inode_key identity;
    int pin;
    int64_t first_size;
    int64_t growth;
    int64_t growth_when_measured;
    bool growing;
    bool deleted;
};

struct disk_usage {
    pthread_mutex_t lock;
    struct hash_table files;  /* by identity */
    struct hash_table pinned; /* by identity */
    unsigned since_sweep;
    int64_t growth;
};

struct disk_usage *disk_new(void)
{
    struct disk_usage *disk = memory_new(sizeof *disk);
    pthread_mutex_init(&disk->lock, NULL);
    return disk;
}

static void free_file(void *value)
{
    struct tracked_file *file = value;
    fd_close(&file->pin);
    free(file);
}

void disk_free(struct disk_usage *disk)
{
    hash_table_release(&disk->pinned, NULL);
    hash_table_release(&disk->files, free_file);
    free(disk);
}

static void forget(struct disk_usage *disk, struct tracked_file *file)
{
    disk->growth -= file->growth;
    hash_table_remove(&disk->pinned, &file->identity, sizeof file->identity);
    hash_table_remove(&disk->files, &file->identity, sizeof file->identity);
    free_file(file);
}

/* Nothing reports a close, but the kernel refuses a read lease while anyone can still write, also
 * through a mapping. A lease that is broken meanwhile raises a signal that is ignored. */
static bool may_be_written(const struct tracked_file *file)
{
    AUTO_FD int reader = open(fd_path(file->pin).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return reader < 0 || fcntl(reader, F_SETSIG, SIGURG) < 0 ||
           fcntl(reader, F_SETLEASE, F_RDLCK) < 0;
}

static void unpin(struct disk_usage *disk, struct tracked_file *file)
{
    hash_table_remove(&disk->pinned, &file->identity, sizeof file->identity);
    fd_close(&file->pin);
}

static void measure_file(struct disk_usage *disk, struct tracked_file *file)
{
    bool finished = !may_be_written(file);
    struct stat info;
    if (fstat(file->pin, &info) < 0)
        return;
    int64_t size = info.st_blocks * BLOCK;
    int64_t growth = size > file->first_size ? size - file->first_size : 0;
    disk->growth += growth - file->growth;
    file->growth = growth;
    if (finished && (file->deleted || !info.st_nlink || !growth))
        forget(disk, file);
    else if (finished)
        unpin(disk, file);
}

static void sweep(struct disk_usage *disk)
{
    for (struct hash_cursor at = { 0 }; hash_table_next(&disk->pinned, &at);)
        measure_file(disk, at.value);
    disk->since_sweep = 0;
}

static int track(struct disk_usage *disk, int fd, const struct stat *info)
{
    if (++disk->since_sweep >= SWEEP_EVERY)
        sweep(disk);
    struct inode_key identity = { info->st_dev, info->st_ino };
    if (hash_table_get(&disk->pinned, &identity, sizeof identity))
        return 0;
    int pin = open(fd_path(fd).text, O_PATH | O_CLOEXEC);
    if (pin < 0)
        return -errno;
    struct tracked_file *file = hash_table_get(&disk->files, &identity, sizeof identity);
    if (!file) {
        file = memory_new(sizeof *file);
        *file = (struct tracked_file){ identity, .first_size = info->st_blocks * BLOCK };
        hash_table_put(&disk->files, &identity, sizeof identity, file);
    }
    file->pin = pin;
    hash_table_put(&disk->pinned, &identity, sizeof identity, file);
    return 0;
}

int disk_track(struct disk_usage *disk, int fd)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    pthread_mutex_lock(&disk->lock);
    int result = track(disk, fd, &info);
    pthread_mutex_unlock(&disk->lock);
    return result;
}

void disk_note_deletion(struct disk_usage *disk, const struct stat *info)
{
    struct inode_key identity = { info->st_dev, info->st_ino };
    pthread_mutex_lock(&disk->lock);
    struct tracked_file *file = hash_table_get(&disk->files, &identity, sizeof identity);
    if (file && file->pin < 0)
        forget(disk, file);
    else if (file)
        file->deleted = true;
    pthread_mutex_unlock(&disk->lock);
}

bool disk_has_room(struct disk_usage *disk, int64_t max)
{
    pthread_mutex_lock(&disk->lock);
    if (disk->pinned.count <= FEW_FILES || disk->growth >= max)
        sweep(disk);
    bool room = disk->growth < max;
    pthread_mutex_unlock(&disk->lock);
    return room;
}

int64_t disk_measure(struct disk_usage *disk)
{
    pthread_mutex_lock(&disk->lock);
    sweep(disk);
    for (struct hash_cursor at = { 0 }; hash_table_next(&disk->pinned, &at);) {
        struct tracked_file *file = at.value;
        file->growing = file->growth > file->growth_when_measured;
        file->growth_when_measured = file->growth;
    }
    int64_t growth = disk->growth;
    pthread_mutex_unlock(&disk->lock);
    return growth;
}

bool disk_is_filled_by(struct disk_usage *disk, pid_t pid)
{
    AUTO_FREE char *path = string_format("/proc/%d/fd", pid);
    AUTO_DIR DIR *folder = opendir(path);
    bool found = false;
    for (struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        /* The link's own mode says how the file was opened. */
        struct stat link, info;
        if (fstatat(dirfd(folder), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) < 0 ||
            !(link.st_mode & S_IWUSR) || fstatat(dirfd(folder), entry->d_name, &info, 0) < 0)
            continue;
        struct inode_key identity = { info.st_dev, info.st_ino };
        pthread_mutex_lock(&disk->lock);
        const struct tracked_file *file = hash_table_get(&disk->pinned, &identity, sizeof identity);
        found = file && file->growing;
        pthread_mutex_unlock(&disk->lock);
    }
    return found;
}
