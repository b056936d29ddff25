#include "tui/work/trial_store.h"

#include "audit/undo/nofollow_fs.h"
#include "audit/undo/trial_originals.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>

#define RECORD "trial.json"

/* Empty files, whose presence is the state. */
#define MERGING "merging"
#define DROPPED "dropped"

enum { FORMAT = 1, MAX_RECORD = 1 << 20, NS_PER_MS = 1000000 };

static int write_record(const struct trial *trial, struct error *error)
{
    AUTO_JSON struct json_object *record = json_object_new_object();
    json_set_int(record, "format", FORMAT);
    json_set_int(record, "run", trial->run);
    json_set_int(record, "pid", trial->pid);
    json_set_int(record, "started_ns", trial->started_ns);
    json_set_strings(record, "folders", &trial->folders);
    AUTO_BUFFER struct buffer text = { 0 };
    json_add_line(&text, record);
    AUTO_FREE char *path = path_join(trial->folder, RECORD);
    AUTO_FREE char *fresh = string_format("%s.new", path);
    int result = io_write_file(AT_FDCWD, fresh, text.data, text.length, S_IRUSR | S_IWUSR);
    if (result == 0 && rename(fresh, path) < 0)
        result = -errno;
    return result < 0 ? error_errno(error, result, "cannot write %s", path) : 0;
}

static int make_parts(struct trial *trial, struct error *error)
{
    static const char *const parts[] = { TRIAL_UPPER, TRIAL_WORK, TRIAL_CACHE, TRIAL_ORIGINALS };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        AUTO_FREE char *part = path_join(trial->folder, parts[i]);
        if (mkdir(part, S_IRWXU) < 0)
            return error_errno(error, errno, "cannot make %s", part);
    }
    /* Without these overlayfs still mounts, but cannot mark a folder as replaced. */
    if (setxattr(trial->folder, "user.gatehouse", "", 0, 0) < 0)
        return error_message(
            error, errno,
            "nothing was run: a trial cannot be kept in %s, whose file system takes no extended "
            "attributes (%s); set XDG_STATE_HOME to a folder on another",
            trial->folder, strerror(errno));
    trial->started_ns = nofollow_stat_path(trial->folder).changed_ns;
    return write_record(trial, error);
}

int trial_create(struct trial *trial, struct error *error)
{
    AUTO_FREE char *state = NULL;
    int result = xdg_dir_make(XDG_DIR_STATE, &state, error);
    if (result < 0)
        return result;
    AUTO_FREE char *all = path_join(state, "trials");
    trial->folder = path_join(all, "trial-XXXXXX");
    if ((mkdir(all, S_IRWXU) < 0 && errno != EEXIST) || !mkdtemp(trial->folder))
        return error_errno(error, errno, "cannot make a folder in %s", all);
    result = make_parts(trial, error);
    if (result < 0)
        io_remove_tree(AT_FDCWD, trial->folder);
    return result;
}

int trial_set_run(struct trial *trial, int64_t run, struct error *error)
{
    trial->run = run;
    trial->pid = getpid();
    return write_record(trial, error);
}

void trial_list_folders(struct string_list *folders)
{
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    AUTO_FREE char *all = path_join(state, "trials");
    AUTO_FREE char *real = io_real_path(all);
    nofollow_children(real, folders);
}

static struct file_stat stat_part(const struct trial *trial, const char *name)
{
    AUTO_FREE char *path = path_join(trial->folder, name);
    return nofollow_stat_path(path);
}

int trial_open(const char *folder, struct trial *trial, struct error *error)
{
    AUTO_FREE char *path = path_join(folder, RECORD);
    AUTO_BUFFER struct buffer text = { 0 };
    int result = io_read_file(AT_FDCWD, path, MAX_RECORD, &text);
    if (result < 0)
        return error_errno(error, result, "cannot read %s", path);
    AUTO_JSON struct json_object *record =
        json_parse_line(buffer_text(&text), strcspn(buffer_text(&text), "\n"));
    int64_t format = record ? json_get_int(record, "format") : 0;
    if (format > FORMAT)
        return error_message(error, ENOTSUP,
                             "%s has format %" PRId64 ", which needs a newer gatehouse", path,
                             format);
    if (format != FORMAT)
        return error_message(error, EBADMSG, "%s is damaged", path);
    trial->folder = string_copy(folder);
    trial->run = json_get_int(record, "run");
    trial->pid = (int)json_get_int(record, "pid");
    trial->started_ns = json_get_int(record, "started_ns");
    json_get_strings(record, "folders", &trial->folders);
    struct file_stat dropped = stat_part(trial, DROPPED);
    trial->dropped_ms = dropped.modified_ns / NS_PER_MS;
    trial->state = dropped.mode                     ? WORK_DROPPED
                   : stat_part(trial, MERGING).mode ? WORK_MERGING
                                                    : WORK_WAITING;
    return 0;
}

int trial_open_for_run(const struct audit_run *run, struct trial *trial, struct error *error)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    trial_list_folders(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        if (trial_open(folders.items[i], trial, error) == 0 && trial->run == run->id &&
            trial->pid == run->pid)
            return 0;
        trial_release(trial);
    }
    return error_message(error, ENOENT, "run %" PRId64 " has no trial", run->id);
}

struct audit_run *trial_find_run(struct audit *audit, const struct trial *trial)
{
    AUTO_FREE char *id = string_format("%" PRId64, trial->run);
    struct audit_run *run = NULL;
    struct error ignored;
    if (!trial->run || audit_run_find(audit, id, &run, &ignored) < 0)
        return NULL;
    if (run->pid != trial->pid)
        audit_run_free(TAKE(run));
    return run;
}

int trial_lock(const struct trial *trial, struct error *error)
{
    AUTO_FD int fd = open(trial->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 || faccessat(fd, RECORD, F_OK, 0) < 0)
        return errno == ENOENT ? error_message(error, ENOENT, "that trial has just been merged")
                               : error_errno(error, errno, "cannot lock %s", trial->folder);
    return fd_take(&fd);
}

int trial_set_state(struct trial *trial, enum work_state state, struct error *error)
{
    AUTO_FREE char *path = path_join(trial->folder, state == WORK_MERGING ? MERGING : DROPPED);
    int result = state != WORK_WAITING ? io_write_file(AT_FDCWD, path, "", 0, S_IRUSR | S_IWUSR)
                 : unlink(path) < 0    ? -errno
                                       : 0;
    if (result < 0)
        return error_errno(error, result, "cannot change %s", path);
    trial->state = state;
    return 0;
}

static int add_size(const char *path, const struct file_stat *info, void *total)
{
    *(int64_t *)total += S_ISREG(info->mode) ? info->size : 0;
    return 0;
}

int64_t trial_trim(const struct trial *trial)
{
    AUTO_FREE char *cache = path_join(trial->folder, TRIAL_CACHE);
    AUTO_FREE char *work = path_join(trial->folder, TRIAL_WORK);
    int64_t size = 0;
    nofollow_walk(cache, add_size, &size);
    io_remove_tree(AT_FDCWD, cache);
    io_remove_tree(AT_FDCWD, work);
    return size;
}

/* The record goes first, so that what a crash leaves is not taken for a whole trial. */
int trial_remove(const struct trial *trial, struct error *error)
{
    AUTO_FREE char *record = path_join(trial->folder, RECORD);
    unlink(record);
    int result = io_remove_tree(AT_FDCWD, trial->folder);
    return result < 0 ? error_errno(error, result, "cannot remove %s", trial->folder) : 0;
}

void trial_release(struct trial *trial)
{
    free(trial->folder);
    string_list_release(&trial->folders);
    *trial = (struct trial){ 0 };
}
