#include "audit/undo/journal_dir.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#define MAGIC "gatehouse-undo "

enum { FORMAT = 2, FOLDER = O_RDONLY | O_DIRECTORY | O_CLOEXEC };

char *journal_dir_root(void)
{
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    AUTO_FREE char *root = path_join(state, "undo");
    return io_real_path(root);
}

static void set_journal_path(struct journal_dir *journal, const struct audit_run *run)
{
    AUTO_FREE char *root = journal_dir_root();
    *journal = (struct journal_dir)JOURNAL_CLOSED;
    journal->path = string_format("%s/%" PRId64, root, run->id);
}

static int open_parts(struct journal_dir *journal, int log_flags)
{
    journal->folder = open(journal->path, FOLDER);
    if (journal->folder < 0 || TEMP_FAILURE_RETRY(flock(journal->folder, LOCK_SH)) < 0)
        return -errno;
    if (faccessat(journal->folder, JOURNAL_EXPIRED, F_OK, 0) == 0)
        return -ESTALE;
    journal->saved = openat(journal->folder, JOURNAL_SAVED, FOLDER);
    if (journal->saved < 0)
        return -errno;
    journal->log =
        openat(journal->folder, JOURNAL_LOG, O_RDWR | O_APPEND | O_CLOEXEC | log_flags, 0600);
    return journal->log < 0 ? -errno : 0;
}

/* The thread may have the umask of the process that it is serving. */
static int make_private(const char *path)
{
    return (mkdir(path, S_IRWXU) < 0 && errno != EEXIST) || chmod(path, S_IRWXU) < 0 ? -errno : 0;
}

static int make_parts(struct journal_dir *journal, const struct audit_run *run)
{
    AUTO_FREE char *root = path_parent(journal->path);
    AUTO_FREE char *saved = path_join(journal->path, JOURNAL_SAVED);
    AUTO_FREE char *header = string_format(MAGIC "%d %" PRId64, FORMAT, run->started_ms);
    /* Run ids start again when the history is deleted. */
    int result = io_remove_tree(AT_FDCWD, journal->path);
    const char *folders[] = { root, journal->path, saved };
    for (size_t i = 0; i < COUNT_OF(folders) && result == 0; i++)
        result = make_private(folders[i]);
    if (result == 0)
        result = open_parts(journal, O_CREAT | O_EXCL);
    if (result == 0 && fchmod(journal->log, S_IRUSR | S_IWUSR) < 0)
        result = -errno;
    return result < 0 ? result : io_write_all(journal->log, header, strlen(header));
}

int journal_dir_create(struct journal_dir *journal, const struct audit_run *run,
                       struct error *error)
{
    set_journal_path(journal, run);
    journal->format = FORMAT;
    int result = make_parts(journal, run);
    if (result < 0) {
        error_errno(error, result, "cannot make the undo journal %s", journal->path);
        journal_dir_close(journal);
    }
    return result;
}

static int check_header(struct journal_dir *journal, const struct audit_run *run,
                        struct error *error)
{
    char header[64] = { 0 }, *rest;
    if (pread(journal->log, header, sizeof header - 1, 0) == 0)
        return error_message(error, ENOENT, "%s is empty", journal->path);
    long format = strtol(header + strlen(MAGIC), &rest, 10);
    if (!text_starts(header, MAGIC) || format < 1)
        return error_message(error, EBADMSG, "%s/" JOURNAL_LOG " is not an undo journal",
                             journal->path);
    if (format > FORMAT)
        return error_message(error, ENOTSUP, "%s has format %ld, which needs a newer gatehouse",
                             journal->path, format);
    if (strtoll(rest, NULL, 10) != run->started_ms)
        return error_message(error, ENOENT, "%s belongs to an earlier history", journal->path);
    journal->format = format;
    return 0;
}

int journal_dir_open(struct journal_dir *journal, const struct audit_run *run, struct error *error)
{
    set_journal_path(journal, run);
    int result = open_parts(journal, 0);
    if (result == -ESTALE)
        error_message(error, result, "the undo journal of run %" PRId64 " has expired", run->id);
    else if (result < 0)
        error_errno(error, result, "cannot open the undo journal %s", journal->path);
    else
        result = check_header(journal, run, error);
    if (result < 0)
        journal_dir_close(journal);
    return result;
}

void journal_dir_close(struct journal_dir *journal)
{
    free(TAKE(journal->path));
    fd_close(&journal->log);
    fd_close(&journal->saved);
    fd_close(&journal->folder);
}

int journal_dir_read(const struct journal_dir *journal, off_t offset,
                     struct journal_records *records, struct error *error)
{
    AUTO_FD int fd = openat(journal->folder, JOURNAL_LOG, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 || lseek(fd, offset, SEEK_SET) < 0
                     ? -errno
                     : io_read_all(fd, SIZE_MAX, &records->text);
    if (result < 0)
        return error_errno(error, result, "cannot read %s/" JOURNAL_LOG, journal->path);
    size_t line;
    if (records_parse(records, &line) < 0)
        return error_message(error, EBADMSG, "%s/" JOURNAL_LOG ":%zu: the undo journal is damaged",
                             journal->path, line);
    return 0;
}

int journal_dir_append(const struct journal_dir *journal, const struct journal_record *record)
{
    struct journal_record timed = *record;
    if (!record_is_valid(record))
        return -EINVAL;
    if (!timed.time_ns)
        timed.time_ns = record_clock_ns();
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_room(&line, 500);
    record_format(&line, &timed);
    /* A short write is not continued: another thread's line may already follow it. */
    ssize_t wrote = TEMP_FAILURE_RETRY(write(journal->log, line.data, line.length));
    return wrote < 0 ? -errno : (size_t)wrote < line.length ? -ENOSPC : 0;
}

struct content_name journal_dir_content_name(uint64_t number)
{
    struct content_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64, number);
    return name;
}

bool journal_dir_has_content(const struct journal_dir *journal, uint64_t number, int64_t size)
{
    struct file_stat info;
    return nofollow_stat(journal->saved, journal_dir_content_name(number).text, &info) == 0 &&
           info.size >= size;
}

int journal_dir_open_content(const struct journal_dir *journal, uint64_t number)
{
    AUTO_FD int pinned = openat(journal->saved, journal_dir_content_name(number).text,
                                O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return pinned < 0 ? -errno : nofollow_reopen(pinned, O_RDONLY);
}

static const struct retention standard = { .age_ms = JOURNAL_AGE_MS, .bytes = 20LL << 30 };

enum { EVERY_MS = 3600000 };

struct stored_journal {
    const char *name;
    int64_t written_ms;
};

static int newest_first(const void *a, const void *b)
{
    int64_t first = ((const struct stored_journal *)a)->written_ms;
    int64_t second = ((const struct stored_journal *)b)->written_ms;
    return (first < second) - (first > second);
}

static int add_size(const char *path, const struct file_stat *info, void *total)
{
    *(int64_t *)total += info->allocated;
    return 0;
}

static void expire(const char *path)
{
    AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0)
        return;
    io_write_file(folder, JOURNAL_EXPIRED, "", 0, S_IRUSR | S_IWUSR);
    if (io_remove_tree(folder, JOURNAL_SAVED) == 0)
        unlinkat(folder, JOURNAL_LOG, 0);
}

void journal_dir_expire(struct retention retention, int64_t now_ms)
{
    AUTO_FREE char *root = journal_dir_root();
    AUTO_FD int pinned = nofollow_pin(root, NULL);
    AUTO_STRINGS struct string_list names = { 0 };
    nofollow_list(pinned, &names);
    AUTO_FREE struct stored_journal *journals =
        memory_resize(NULL, names.count + 1, sizeof *journals);
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *log = path_join(names.items[i], JOURNAL_LOG);
        struct file_stat info;
        if (nofollow_stat(pinned, log, &info) == 0)
            journals[count++] =
                (struct stored_journal){ names.items[i], info.modified_ns / 1000000 };
    }
    qsort(journals, count, sizeof *journals, newest_first);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = path_join(root, journals[i].name);
        bool old = now_ms - journals[i].written_ms > retention.age_ms;
        if (!old && total <= retention.bytes)
            nofollow_walk(path, add_size, &total);
        if (old || (i > 0 && total > retention.bytes))
            expire(path);
    }
}

void journal_dir_expire_if_due(void)
{
    AUTO_FREE char *root = journal_dir_root();
    AUTO_FREE char *mark = path_join(root, "swept");
    struct file_stat info;
    int64_t now_ms = clock_wall_ms();
    if (nofollow_stat(AT_FDCWD, mark, &info) == 0 &&
        llabs(now_ms - info.modified_ns / 1000000) < EVERY_MS)
        return;
    journal_dir_expire(standard, now_ms);
    io_write_file(AT_FDCWD, mark, "\n", 1, S_IRUSR | S_IWUSR);
}
