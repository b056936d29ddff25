#include "supervisor/broker/stage/secret_values.h"

#include "share/base/digest.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "supervisor/helpers/review/mask_job.h"

#include <fcntl.h>
#include <string.h>

enum {
    /* Larger files are databases and dumps, and not settings that a shell reads. */
    MAX_SEARCHED_BYTES = 256 << 10,
    MAX_REMEMBERED = 1000,
};

struct secret_values {
    pthread_mutex_t lock;
    struct hash_table searched; /* a set of the contents' digests */
};

struct secret_values *secret_values_new(void)
{
    struct secret_values values = { .lock = PTHREAD_MUTEX_INITIALIZER };
    return memory_copy(&values, sizeof values);
}

static bool was_searched(struct secret_values *values, const struct hex_digest *digest)
{
    pthread_mutex_lock(&values->lock);
    bool found = hash_table_get(&values->searched, digest->text, strlen(digest->text));
    pthread_mutex_unlock(&values->lock);
    return found;
}

static void note_searched(struct secret_values *values, const struct hex_digest *digest)
{
    pthread_mutex_lock(&values->lock);
    if (values->searched.count < MAX_REMEMBERED)
        hash_table_put(&values->searched, digest->text, strlen(digest->text), values);
    pthread_mutex_unlock(&values->lock);
}

void secret_values_hide(struct broker *broker, int pinned, const struct stat *info)
{
    AUTO_BUFFER struct buffer content = { 0 };
    AUTO_STRINGS struct string_list found = { 0 };
    if (!S_ISREG(info->st_mode) || !info->st_size || info->st_size > MAX_SEARCHED_BYTES ||
        io_read_file(AT_FDCWD, fd_path(pinned).text, MAX_SEARCHED_BYTES, &content) < 0)
        return;
    const struct hex_digest digest = sha256_hex(buffer_text(&content), content.length);
    if (was_searched(broker->secret_values, &digest) ||
        mask_job_list_values(broker->deps.launcher, &content, &found) < 0)
        return;
    audit_writer_hide(broker->deps.writer, &found);
    note_searched(broker->secret_values, &digest);
}
