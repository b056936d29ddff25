/* Calls that change a file's length, mode, owner, times or extended attributes. Each acts on the
 * pinned file through /proc/self/fd, which reaches even a symlink itself. */
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/calls/file_call.h"
#include "supervisor/broker/calls/new_file.h"
#include "supervisor/broker/calls/pretended_ids.h"
#include "supervisor/broker/calls/store_links.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

struct attribute_change {
    enum op op;
    int (*apply)(const char *path, const struct attribute_change *setting);
    uint64_t numbers[2];
    const struct timespec *times;
    const char *name;
    const void *value;
};

/* Package managers often set the mode that a file has already. */
static bool alters_file(const struct stat *info, const struct attribute_change *setting)
{
    bool new_mode = setting->op == OP_CHMOD && setting->numbers[0] != (info->st_mode & ALLPERMS);
    return S_ISREG(info->st_mode) &&
           (setting->op == OP_MODIFY || setting->op == OP_XATTR || new_mode);
}

static int apply_to(struct call *call, struct call_file *file,
                    const struct attribute_change *setting)
{
    struct journalled_change change = { .saved.truncates =
                                            setting->op == OP_MODIFY && !setting->numbers[0] };
    file_describe(call, file, KIND_WRITE, setting->op);
    bool owned = file->at.info.st_uid == geteuid() || file->request.system;
    /* Another's file can only be touched, or given an attribute, and only by whoever may write it.
     */
    if (!owned && (setting->op == OP_CHMOD || setting->times))
        return -EPERM;
    int result = file_authorise(call, file, setting->op == OP_MODIFY || !owned ? W_OK : 0);
    if (result == 0 && alters_file(&file->at.info, setting))
        result = store_links_detach(call, file);
    if (result == 0)
        result = change_begin(call, &change, file, NULL);
    if (result < 0)
        return result;
    struct sandbox_fs *fs = &call->broker->fs;
    bool own_terminal = S_ISCHR(file->at.info.st_mode) && sandbox_fs_made_file(fs, file->at.object);
    result = result_of(setting->apply(fd_path(file->at.object).text, setting));
    if (own_terminal)
        sandbox_fs_note_file(fs, file->at.object, "");
    change_end(call, &change, result, -1);
    return file_record(call, file, result);
}

static int apply(struct call *call, bool by_descriptor, const struct attribute_change *setting)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    int result = file_find_existing(call, by_descriptor, &file);
    return result < 0 ? result : apply_to(call, &file, setting);
}

/* Under sudo, what only root could change is reported as done. Nothing changes, so there is nothing
 * to decide, and `sudo chown -R` in a workspace asks about no guarded file. */
static int pretend(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    return file_find_existing(call, !call->shape->path, &file);
}

static int set_length(const char *path, const struct attribute_change *setting)
{
    return truncate(path, (off_t)setting->numbers[0]);
}

int serve_truncate(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    off_t length = (off_t)call_value(call, 0);
    int result = length < 0 ? -EINVAL : file_find_existing(call, false, &file);
    if (result < 0)
        return result;
    if (!S_ISREG(file.at.info.st_mode))
        return S_ISDIR(file.at.info.st_mode) ? -EISDIR : -EINVAL;
    struct rlimit limit;
    if (length > file.at.info.st_size && prlimit(call->tid, RLIMIT_FSIZE, NULL, &limit) == 0 &&
        (rlim_t)length > limit.rlim_cur) {
        tgkill(call->process->pid, call->tid, SIGXFSZ);
        return -EFBIG;
    }
    return apply_to(
        call, &file,
        &(struct attribute_change){ OP_MODIFY, set_length, .numbers = { (uint64_t)length } });
}

static int set_mode(const char *path, const struct attribute_change *setting)
{
    return chmod(path, (mode_t)setting->numbers[0]);
}

int serve_chmod(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    mode_t mode = (mode_t)call_value(call, 0) & ALLPERMS;
    int result = file_find_existing(call, !call->shape->path, &file);
    if (result < 0)
        return result;
    if (S_ISLNK(file.at.info.st_mode))
        return -EOPNOTSUPP;
    if ((mode & (S_ISUID | S_ISGID)) && !S_ISDIR(file.at.info.st_mode)) {
        if (!pretended_ids_is_root(call))
            return -EPERM;
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
    }
    file.mode = mode;
    return apply_to(call, &file,
                    &(struct attribute_change){ OP_CHMOD, set_mode, .numbers = { mode } });
}

static int set_owner(const char *path, const struct attribute_change *setting)
{
    return chown(path, (uid_t)setting->numbers[0], (gid_t)setting->numbers[1]);
}

int serve_chown(struct call *call)
{
    if (pretended_ids_may_chown(call, (uid_t)call_value(call, 0), (gid_t)call_value(call, 1)))
        return pretend(call);
    return apply(
        call, !call->shape->path,
        &(struct attribute_change){ OP_CHOWN, set_owner,
                                    .numbers = { call_value(call, 0), call_value(call, 1) } });
}

static int set_times(const char *path, const struct attribute_change *setting)
{
    return utimensat(AT_FDCWD, path, setting->times, 0);
}

static int apply_times(struct call *call, const struct timespec *times)
{
    const struct call_shape *shape = call->shape;
    bool by_descriptor =
        shape->dir && !call->args[shape->path - 1] && (int)call->args[shape->dir - 1] != AT_FDCWD;
    AUTO_FD int new_file = by_descriptor && !call_flags(call)
                               ? new_file_take(call, (int)call->args[shape->dir - 1])
                               : -1;
    if (new_file >= 0)
        return result_of(futimens(new_file, call_value(call, 0) ? times : NULL));
    bool now =
        !call_value(call, 0) || (times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW);
    return apply(call, by_descriptor,
                 &(struct attribute_change){ OP_TIMES, set_times, .times = now ? NULL : times });
}

static int read_times(struct call *call, void *times, size_t size)
{
    return call_value(call, 0) ? call_read(call, call_value(call, 0), times, size) : 0;
}

int serve_utimensat(struct call *call)
{
    struct timespec times[2] = { 0 };
    int result = read_times(call, times, sizeof times);
    if (result < 0 || (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT))
        return result;
    return apply_times(call, times);
}

int serve_utimes(struct call *call)
{
    struct timeval given[2] = { 0 };
    struct timespec times[2];
    int result = read_times(call, given, sizeof given);
    for (size_t i = 0; i < COUNT_OF(given) && result == 0; i++) {
        if (given[i].tv_usec < 0 || given[i].tv_usec >= 1000000)
            return -EINVAL;
        TIMEVAL_TO_TIMESPEC(&given[i], &times[i]);
    }
    return result < 0 ? result : apply_times(call, times);
}

int serve_utime(struct call *call)
{
    struct utimbuf given = { 0 };
    int result = read_times(call, &given, sizeof given);
    const struct timespec times[] = { { given.actime, 0 }, { given.modtime, 0 } };
    return result < 0 ? result : apply_times(call, times);
}

static int read_attribute_name(struct call *call, struct buffer *name)
{
    int result = call_read_text(call, call_value(call, 0), XATTR_NAME_MAX + 1, name);
    return result == -ENAMETOOLONG || (result == 0 && !name->length) ? -ERANGE : result;
}

static int set_attribute(const char *path, const struct attribute_change *setting)
{
    return setxattr(path, setting->name, setting->value, setting->numbers[0],
                    (int)setting->numbers[1]);
}

int serve_setxattr(struct call *call)
{
    AUTO_BUFFER struct buffer name = { 0 };
    uint64_t size = call_value(call, 2);
    int flags = (int)call_value(call, 3);
    int result =
        flags & ~(XATTR_CREATE | XATTR_REPLACE) ? -EINVAL : read_attribute_name(call, &name);
    if (result < 0 || size > XATTR_SIZE_MAX)
        return result < 0 ? result : -E2BIG;
    AUTO_FREE void *value = memory_new(size);
    result = call_read(call, call_value(call, 1), value, size);
    if (result < 0)
        return result;
    if ((text_starts(name.data, "security.") || text_starts(name.data, "trusted.")) &&
        pretended_ids_is_root(call))
        return pretend(call);
    return apply(call, !call->shape->path,
                 &(struct attribute_change){ OP_XATTR, set_attribute,
                                             .numbers = { size, (uint64_t)flags },
                                             .name = name.data, .value = value });
}

static int remove_attribute(const char *path, const struct attribute_change *setting)
{
    return removexattr(path, setting->name);
}

int serve_removexattr(struct call *call)
{
    AUTO_BUFFER struct buffer name = { 0 };
    int result = read_attribute_name(call, &name);
    if (result < 0)
        return result;
    return apply(call, !call->shape->path,
                 &(struct attribute_change){ OP_XATTR, remove_attribute, .name = name.data });
}
