#include "supervisor/broker/stage/credentials.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/broker/stage/own_files.h"

#include <fcntl.h>
#include <sys/mman.h>

enum {
    MAX_CACHED_FILES = 4096,
    MAX_CACHED_BYTES = 8 << 20,
    MAX_ANNOUNCED = 10 * 1000,

    MIN_CACHED_AGE_MS =
        20, /* a file that changed later than this could change again within one tick */
};

struct credentials {
    pthread_mutex_t lock;
    struct hash_table cache; /* struct masked_file, by the file's path and version */
    size_t cached_bytes;
    struct hash_table masked; /* the paths that have been announced */
};

struct credentials *credentials_new(void)
{
    struct credentials credentials = { .lock = PTHREAD_MUTEX_INITIALIZER };
    return memory_copy(&credentials, sizeof credentials);
}

static void copy_masked(struct masked_file *to, const struct masked_file *from)
{
    to->credentials = from->credentials;
    buffer_add(&to->content, from->content.data, from->content.length);
    buffer_add(&to->names, from->names.data, from->names.length);
}

static void free_masked(void *file)
{
    if (file)
        masked_file_release(file);
    free(file);
}

static void cache(struct credentials *credentials, const char *key, const struct masked_file *file)
{
    struct masked_file *kept = memory_new(sizeof *kept);
    copy_masked(kept, file);
    pthread_mutex_lock(&credentials->lock);
    if (credentials->cache.count >= MAX_CACHED_FILES ||
        credentials->cached_bytes > MAX_CACHED_BYTES) {
        hash_table_release(&credentials->cache, free_masked);
        credentials->cached_bytes = 0;
    }
    credentials->cached_bytes += file->content.length;
    free_masked(hash_table_put(&credentials->cache, key, strlen(key), kept));
    pthread_mutex_unlock(&credentials->lock);
}

int credentials_find(struct broker *broker, const char *path, int fd, struct masked_file *file)
{
    struct credentials *credentials = broker->credentials;
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    AUTO_FREE char *key =
        string_format("%ju %jd %jd.%ld %s", (uintmax_t)info.st_ino, (intmax_t)info.st_size,
                      (intmax_t)info.st_ctim.tv_sec, info.st_ctim.tv_nsec, path);
    pthread_mutex_lock(&credentials->lock);
    const struct masked_file *cached = hash_table_get(&credentials->cache, key, strlen(key));
    if (cached)
        copy_masked(file, cached);
    pthread_mutex_unlock(&credentials->lock);
    if (cached)
        return 0;
    int64_t changed_ms = info.st_ctim.tv_sec * 1000 + info.st_ctim.tv_nsec / 1000000;
    bool cacheable = clock_wall_ms() - changed_ms > MIN_CACHED_AGE_MS;
    int result = mask_job_mask(broker->deps.launcher, path, fd, file);
    if (result == 0 && cacheable)
        cache(credentials, key, file);
    return result;
}

static bool is_committed(struct broker *broker, const char *path, int fd)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (io_read_file(AT_FDCWD, fd_path(fd).text, MAX_COMMITTED_BYTES, &content) < 0 ||
        !known_is_committed(broker->deps.known, path, &content))
        return false;
    if (known_note_once(broker->deps.known, path, &content)) {
        AUTO_FREE char *text =
            string_format("%s is committed and holds a credential, so any run can read it", path);
        notices_announce(broker->deps.notices, "credential", text);
    }
    return true;
}

bool credentials_are_absent(struct broker *broker, const char *path, int fd,
                            const struct decision *guard)
{
    bool or_committed = guard->by_content && guard->in_allowed && !guard->only_masks;
    AUTO_MASKED_FILE struct masked_file file = { 0 };
    if (fd < 0 || own_files_has(broker->own_files, fd))
        return true;
    return credentials_find(broker, path, fd, &file) == 0 &&
           (!file.credentials || (or_committed && is_committed(broker, path, fd)));
}

int memory_file_new(const struct buffer *content, const struct stat *like)
{
    AUTO_FD int file = memfd_create("gatehouse", MFD_CLOEXEC);
    if (file < 0 || io_write_all(file, content->data, content->length) < 0)
        return -errno;
    AUTO_FD int reader = open(fd_path(file).text, O_RDONLY | O_CLOEXEC);
    if (reader < 0 || fchmod(file, like->st_mode & ACCESSPERMS) < 0 ||
        futimens(file, (struct timespec[]){ like->st_atim, like->st_mtim }) < 0)
        return -errno;
    return fd_take(&reader);
}

int credentials_open_masked(struct broker *broker, const char *path, int fd)
{
    struct credentials *credentials = broker->credentials;
    AUTO_MASKED_FILE struct masked_file file = { 0 };
    struct stat info;
    int result = fstat(fd, &info) < 0 ? -errno : credentials_find(broker, path, fd, &file);
    if (result < 0 || !file.credentials)
        return result ?: -EAGAIN;
    pthread_mutex_lock(&credentials->lock);
    bool first = credentials->masked.count < MAX_ANNOUNCED &&
                 !hash_table_put(&credentials->masked, path, strlen(path), credentials);
    pthread_mutex_unlock(&credentials->lock);
    if (first) {
        AUTO_FREE char *text = masked_file_describe(&file, path);
        notices_announce(broker->deps.notices, "masked", text);
    }
    return memory_file_new(&file.content, &info);
}

bool credentials_were_masked(struct broker *broker, const char *path)
{
    pthread_mutex_lock(&broker->credentials->lock);
    bool masked = hash_table_get(&broker->credentials->masked, path, strlen(path));
    pthread_mutex_unlock(&broker->credentials->lock);
    return masked;
}
