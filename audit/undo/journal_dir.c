#include "audit/undo/journal_dir.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#define MAGIC "gatehouse-undo "

enum { FORMAT = 1, FOLDER = O_RDONLY | O_DIRECTORY | O_CLOEXEC };

char *shelf_root(void)
{
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    AUTO_FREE char *root = path_join(state, "undo");
    return io_real_path(root);
}

static void name_shelf(struct shelf *shelf, const struct audit_run *run)
{
    AUTO_FREE char *root = shelf_root();
    *shelf = (struct shelf)SHELF_CLOSED;
    shelf->path = string_format("%s/%" PRId64, root, run->id);
}

static int open_parts(struct shelf *shelf, int log_flags)
{
    shelf->folder = open(shelf->path, FOLDER);
    if (shelf->folder < 0 || TEMP_FAILURE_RETRY(flock(shelf->folder, LOCK_SH)) < 0)
        return -errno;
    if (faccessat(shelf->folder, SHELF_EXPIRED, F_OK, 0) == 0)
        return -ESTALE;
    shelf->saved = openat(shelf->folder, SHELF_SAVED, FOLDER);
    if (shelf->saved < 0)
        return -errno;
    shelf->log = openat(shelf->folder, SHELF_LOG, O_RDWR | O_APPEND | O_CLOEXEC | log_flags, 0600);
    return shelf->log < 0 ? -errno : 0;
}

/* The thread may have the umask of the process that it is serving. */
static int make_private(const char *path)
{
    return (mkdir(path, S_IRWXU) < 0 && errno != EEXIST) || chmod(path, S_IRWXU) < 0 ? -errno : 0;
}

static int make_parts(struct shelf *shelf, const struct audit_run *run)
{
    AUTO_FREE char *root = path_parent(shelf->path);
    AUTO_FREE char *saved = path_join(shelf->path, SHELF_SAVED);
    AUTO_FREE char *header = string_format(MAGIC "%d %" PRId64, FORMAT, run->started_ms);
    /* Run ids start again when the history is deleted. */
    int result = io_remove_tree(AT_FDCWD, shelf->path);
    const char *folders[] = { root, shelf->path, saved };
    for (size_t i = 0; i < COUNT_OF(folders) && result == 0; i++)
        result = make_private(folders[i]);
    if (result == 0)
        result = open_parts(shelf, O_CREAT | O_EXCL);
    if (result == 0 && fchmod(shelf->log, S_IRUSR | S_IWUSR) < 0)
        result = -errno;
    return result < 0 ? result : io_write_all(shelf->log, header, strlen(header));
}

int shelf_create(struct shelf *shelf, const struct audit_run *run, struct error *error)
{
    name_shelf(shelf, run);
    int result = make_parts(shelf, run);
    if (result < 0) {
        error_errno(error, result, "cannot make the undo journal %s", shelf->path);
        shelf_close(shelf);
    }
    return result;
}

static int check_header(const struct shelf *shelf, const struct audit_run *run, struct error *error)
{
    char header[64] = { 0 }, *rest;
    if (pread(shelf->log, header, sizeof header - 1, 0) == 0)
        return error_message(error, ENOENT, "%s is empty", shelf->path);
    long format = strtol(header + strlen(MAGIC), &rest, 10);
    if (!text_starts(header, MAGIC) || format < 1)
        return error_message(error, EBADMSG, "%s/" SHELF_LOG " is not an undo journal",
                             shelf->path);
    if (format > FORMAT)
        return error_message(error, ENOTSUP, "%s has format %ld, which needs a newer gatehouse",
                             shelf->path, format);
    if (strtoll(rest, NULL, 10) != run->started_ms)
        return error_message(error, ENOENT, "%s belongs to an earlier history", shelf->path);
    return 0;
}

int shelf_open(struct shelf *shelf, const struct audit_run *run, struct error *error)
{
    name_shelf(shelf, run);
    int result = open_parts(shelf, 0);
    if (result == -ESTALE)
        error_message(error, result, "the undo journal of run %" PRId64 " has expired", run->id);
    else if (result < 0)
        error_errno(error, result, "cannot open the undo journal %s", shelf->path);
    else
        result = check_header(shelf, run, error);
    if (result < 0)
        shelf_close(shelf);
    return result;
}

void shelf_close(struct shelf *shelf)
{
    free(TAKE(shelf->path));
    fd_close(&shelf->log);
    fd_close(&shelf->saved);
    fd_close(&shelf->folder);
}

int shelf_read(const struct shelf *shelf, off_t offset, struct records *records,
               struct error *error)
{
    AUTO_FD int fd = openat(shelf->folder, SHELF_LOG, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 || lseek(fd, offset, SEEK_SET) < 0
                     ? -errno
                     : io_read_all(fd, SIZE_MAX, &records->text);
    if (result < 0)
        return error_errno(error, result, "cannot read %s/" SHELF_LOG, shelf->path);
    size_t line;
    if (records_parse(records, &line) < 0)
        return error_message(error, EBADMSG, "%s/" SHELF_LOG ":%zu: the undo journal is damaged",
                             shelf->path, line);
    return 0;
}

int shelf_append(const struct shelf *shelf, const struct record *record)
{
    struct record timed = *record;
    if (!record_makes_sense(record))
        return -EINVAL;
    if (!timed.time_ns)
        timed.time_ns = record_clock_ns();
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_room(&line, 500);
    record_format(&line, &timed);
    /* The rest of a short write must not follow: another thread's line may lie between. */
    ssize_t wrote = TEMP_FAILURE_RETRY(write(shelf->log, line.data, line.length));
    return wrote < 0 ? -errno : (size_t)wrote < line.length ? -ENOSPC : 0;
}

struct saved_name shelf_name(uint64_t number)
{
    struct saved_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64, number);
    return name;
}

int shelf_content(const struct shelf *shelf, uint64_t number)
{
    AUTO_FD int pinned =
        openat(shelf->saved, shelf_name(number).text, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return pinned < 0 ? -errno : disk_open(pinned, O_RDONLY);
}
