#include "supervisor/broker/stage/credentials.h"

#include "share/base/digest.h"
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
    MAX_KEPT_BYTES = 32 << 20,

    MIN_CACHED_AGE_MS =
        20, /* a file that changed later than this could change again within one tick */
};

/* A path that the run has been given masked. */
struct masked_path {
    struct buffer given;      /* its placeholders so far, a line each */
    struct buffer retired;    /* those that the run's last write left out */
    struct buffer versions;   /* each that it was given, for mask_job_restore */
    struct hex_digest latest; /* of the last of them */
};

struct credentials {
    pthread_mutex_t lock;
    struct hash_table cache; /* struct masked_file, by the file's path and version */
    size_t cached_bytes;
    struct hash_table masked; /* struct masked_path */
    size_t kept_bytes;        /* in all of their versions */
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

static void version_release(struct masked_version *version)
{
    buffer_release(&version->content);
    buffer_release(&version->retired);
}

#define AUTO_MASKED_VERSION AUTO(version_release)

static struct masked_path *find_path(struct credentials *credentials, const char *path)
{
    return hash_table_get(&credentials->masked, path, strlen(path));
}

static void copy_retired(struct credentials *credentials, const char *path, struct buffer *retired)
{
    pthread_mutex_lock(&credentials->lock);
    const struct masked_path *masked = find_path(credentials, path);
    if (masked)
        buffer_add(retired, masked->retired.data, masked->retired.length);
    pthread_mutex_unlock(&credentials->lock);
}

static int read_content(int fd, struct masked_version *version)
{
    return io_read_file(AT_FDCWD, fd_path(fd).text, MAX_MASKED_BYTES, &version->content);
}

int credentials_find(struct broker *broker, const char *path, int fd, struct masked_file *file)
{
    struct credentials *credentials = broker->credentials;
    AUTO_MASKED_VERSION struct masked_version version = { 0 };
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    copy_retired(credentials, path, &version.retired);
    AUTO_FREE char *key = string_format("%ju %jd %jd.%ld %s%s", (uintmax_t)info.st_ino,
                                        (intmax_t)info.st_size, (intmax_t)info.st_ctim.tv_sec,
                                        info.st_ctim.tv_nsec, buffer_text(&version.retired), path);
    pthread_mutex_lock(&credentials->lock);
    const struct masked_file *cached = hash_table_get(&credentials->cache, key, strlen(key));
    if (cached)
        copy_masked(file, cached);
    pthread_mutex_unlock(&credentials->lock);
    if (cached)
        return 0;
    int64_t changed_ms = info.st_ctim.tv_sec * 1000 + info.st_ctim.tv_nsec / 1000000;
    bool cacheable = clock_wall_ms() - changed_ms > MIN_CACHED_AGE_MS;
    int result =
        read_content(fd, &version) ?: mask_job_mask(broker->deps.launcher, path, &version, file);
    if (result == 0 && cacheable)
        cache(credentials, key, file);
    return result;
}

void credentials_note_edit(struct broker *broker, const char *path, int before, int after)
{
    struct known_versions *known = broker->deps.known;
    AUTO_MASKED_FILE struct masked_file file = { 0 };
    bool was_public =
        known_is_committed(known, path, before, false) || known_is_edit(known, path, before);
    if (was_public && credentials_find(broker, path, after, &file) == 0 && !file.credentials)
        known_add_edit(known, path, after);
}

bool credentials_are_absent(struct broker *broker, const char *path, int fd,
                            const struct decision *guard)
{
    bool or_committed = guard->by_content && guard->in_allowed && !guard->only_masks;
    AUTO_MASKED_FILE struct masked_file file = { 0 };
    if (fd < 0 || own_files_has(broker->own_files, fd))
        return true;
    return credentials_find(broker, path, fd, &file) == 0 &&
           (!file.credentials ||
            (or_committed && (known_was_written(broker->deps.known, path, fd) ||
                              known_is_committed(broker->deps.known, path, fd, true))));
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

/* The run may overwrite or remove the file, and later put back its masked copy. Returns whether the
 * path is new. */
static bool keep_version(struct credentials *credentials, const char *path,
                         const struct buffer *content, const struct masked_file *file)
{
    AUTO_BUFFER struct buffer parts = { 0 };
    pthread_mutex_lock(&credentials->lock);
    struct masked_path *masked = find_path(credentials, path);
    bool is_new = !masked && credentials->masked.count < MAX_ANNOUNCED;
    if (is_new)
        hash_table_put(&credentials->masked, path, strlen(path),
                       masked = memory_new(sizeof *masked));
    if (masked) {
        masked_add_placeholders(&masked->given, &file->content, &(struct buffer){ 0 });
        mask_job_add_version(&parts, &(struct masked_version){ *content, masked->retired });
        struct hex_digest digest = sha256_hex(parts.data, parts.length);
        if (!text_equal(digest.text, masked->latest.text) &&
            credentials->kept_bytes + parts.length <= MAX_KEPT_BYTES) {
            buffer_add(&masked->versions, parts.data, parts.length);
            masked->latest = digest;
            credentials->kept_bytes += parts.length;
        }
    }
    pthread_mutex_unlock(&credentials->lock);
    return is_new;
}

int credentials_open_masked(struct broker *broker, const char *path, int fd)
{
    AUTO_MASKED_FILE struct masked_file file = { 0 };
    AUTO_MASKED_VERSION struct masked_version version = { 0 };
    struct stat info;
    int result = fstat(fd, &info) < 0 ? -errno : credentials_find(broker, path, fd, &file) ?: read_content(fd, &version);
    if (result < 0)
        return result;
    if (!file.credentials) {
        /* The second look shows that none was added while the content was read. */
        AUTO_MASKED_FILE struct masked_file again = { 0 };
        result = credentials_find(broker, path, fd, &again);
        return result ?: again.credentials ? -EAGAIN : memory_file_new(&version.content, &info);
    }
    if (keep_version(broker->credentials, path, &version.content, &file)) {
        AUTO_FREE char *text = masked_file_describe(&file, path);
        notices_announce(broker->deps.notices, "masked", text);
    }
    return memory_file_new(&file.content, &info);
}

int credentials_restore(struct broker *broker, const char *path, const struct buffer *present,
                        const struct buffer *edited, struct buffer *restored)
{
    AUTO_BUFFER struct buffer versions = { 0 };
    pthread_mutex_lock(&broker->credentials->lock);
    const struct masked_path *masked =
        find_path(broker->credentials, path) ?: &(struct masked_path){ 0 };
    buffer_add(&versions, masked->versions.data, masked->versions.length);
    mask_job_add_version(&versions, &(struct masked_version){ *present, masked->retired });
    pthread_mutex_unlock(&broker->credentials->lock);
    int result = mask_job_restore(broker->deps.launcher, path, &versions, edited, restored);
    return result == -EINVAL ? -ENOKEY : result;
}

void credentials_note_written(struct broker *broker, const char *path, int content)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (!credentials_were_masked(broker, path) ||
        io_read_file(AT_FDCWD, fd_path(content).text, MAX_MASKED_BYTES, &text) < 0)
        return;
    pthread_mutex_lock(&broker->credentials->lock);
    struct masked_path *masked = find_path(broker->credentials, path);
    buffer_release(&masked->retired);
    masked_add_placeholders(&masked->retired, &masked->given, &text);
    pthread_mutex_unlock(&broker->credentials->lock);
}

bool credentials_were_masked(struct broker *broker, const char *path)
{
    pthread_mutex_lock(&broker->credentials->lock);
    bool masked = find_path(broker->credentials, path);
    pthread_mutex_unlock(&broker->credentials->lock);
    return masked;
}
