/* Each line is "SHA256(NAME) TYPE SHA256(CONTENT)", where TYPE is f, x for an executable or l for a
 * symlink. Lines are appended without a sync: a lost or torn one only costs a question. */
#include "supervisor/known/approved_versions.h"

#include "share/base/digest.h"
#include "share/base/memory.h"
#include "supervisor/known/known_folder.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#define FILE_NAME "approved"

enum { LINE_BYTES = 132, MAX_BYTES = 4096 * LINE_BYTES, LOCK_TIMEOUT_MS = 1000 };

struct approved_versions {
    const char *root;
    pthread_mutex_t lock;
    int folder;
    struct stat loaded;     /* the file, when stored was read from it */
    struct buffer stored;   /* its lines */
    struct buffer unstored; /* lines that could not be written */
};

struct approved_versions *approved_new(const char *root)
{
    struct approved_versions *approved = memory_new(sizeof *approved);
    approved->root = root;
    approved->folder = -1;
    pthread_mutex_init(&approved->lock, NULL);
    return approved;
}

void approved_free(struct approved_versions *approved)
{
    fd_close(&approved->folder);
    buffer_release(&approved->stored);
    buffer_release(&approved->unstored);
    pthread_mutex_destroy(&approved->lock);
    free(approved);
}

static bool is_unchanged(const struct stat *now, const struct stat *before)
{
    return now->st_ino == before->st_ino && now->st_size == before->st_size &&
           now->st_ctim.tv_sec == before->st_ctim.tv_sec &&
           now->st_ctim.tv_nsec == before->st_ctim.tv_nsec;
}

/* Picks up what other runs have added. */
static int refresh(struct approved_versions *approved)
{
    if (approved->folder < 0)
        approved->folder = known_folder_open(approved->root, false);
    if (approved->folder < 0)
        return approved->folder;
    struct stat info = { 0 };
    int result = fstatat(approved->folder, FILE_NAME, &info, 0) < 0 ? -errno : 0;
    if (result == 0 && is_unchanged(&info, &approved->loaded))
        return 0;
    buffer_release(&approved->stored);
    if (result == 0)
        result = known_folder_read(approved->folder, FILE_NAME, MAX_BYTES, &approved->stored);
    approved->loaded = result == 0 ? info : (struct stat){ 0 };
    return result;
}

static char *format_line(const char *name, const struct known_version *version, char type)
{
    struct hex_digest key = sha256_hex(name, strlen(name));
    if (!version)
        return string_format("%s ", key.text);
    return string_format("%s %c %s\n", key.text, type,
                         sha256_hex(buffer_text(version->content), version->content->length).text);
}

static char type_of(const struct known_version *version)
{
    return version->symlink ? 'l' : version->executable ? 'x' : 'f';
}

static bool has_line(const struct approved_versions *approved, const char *name,
                     const struct known_version *version, char type)
{
    AUTO_FREE char *line = format_line(name, version, type);
    return strstr(buffer_text(&approved->stored), line) ||
           strstr(buffer_text(&approved->unstored), line);
}

bool approved_has(struct approved_versions *approved, const char *name,
                  const struct known_version *version)
{
    char type = version ? type_of(version) : '\0';
    pthread_mutex_lock(&approved->lock);
    refresh(approved);
    bool found = has_line(approved, name, version, type) ||
                 (type == 'f' && has_line(approved, name, version, 'x'));
    pthread_mutex_unlock(&approved->lock);
    return found;
}

static int append_line(int folder, const struct buffer *stored, const char *line)
{
    bool torn = stored->length && stored->data[stored->length - 1] != '\n';
    AUTO_FREE char *text = string_format("%s%s", torn ? "\n" : "", line);
    AUTO_FD int fd = openat(folder, FILE_NAME, O_WRONLY | O_APPEND | O_CLOEXEC);
    return fd < 0 ? -errno : io_write_all(fd, text, strlen(text));
}

static int keep_newer_half(int folder, const struct buffer *stored)
{
    AUTO_BUFFER struct buffer kept = { 0 };
    const char *end_of_older = strchr(buffer_text(stored) + stored->length / 2, '\n');
    buffer_add_text(&kept, end_of_older ? end_of_older + 1 : "");
    return known_folder_write(folder, FILE_NAME, &kept);
}

static int store_line(struct approved_versions *approved, const char *line)
{
    if (approved->folder < 0)
        approved->folder = known_folder_open(approved->root, true);
    int folder = approved->folder;
    AUTO_FD int lock =
        folder < 0 ? folder : known_folder_lock(folder, KNOWN_LOCK_APPROVED, LOCK_TIMEOUT_MS);
    int result = lock < 0 ? lock : refresh(approved);
    if (result == -ENOENT || (result == 0 && approved->stored.length + LINE_BYTES >= MAX_BYTES))
        result = keep_newer_half(folder, &approved->stored);
    return result ?: append_line(folder, &approved->stored, line);
}

int approved_add(struct approved_versions *approved, const char *name,
                 const struct known_version *version)
{
    if (approved_has(approved, name, version))
        return 0;
    AUTO_FREE char *line = format_line(name, version, type_of(version));
    pthread_mutex_lock(&approved->lock);
    int result = store_line(approved, line);
    if (result < 0 && approved->unstored.length < MAX_BYTES)
        buffer_add_text(&approved->unstored, line);
    pthread_mutex_unlock(&approved->lock);
    return result;
}
