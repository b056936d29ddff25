#include "supervisor/broker/calls/system_copy.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/pretended_ids.h"
#include "supervisor/broker/resolve/system_fs.h"
#include "supervisor/broker/stage/staged_copy.h"
#include "supervisor/system/host_folders.h"
#include "supervisor/system/host_packages.h"

#include <fcntl.h>
#include <sys/sendfile.h>

static bool is_mapped(const struct stat *info)
{
    return info->st_uid == geteuid() && info->st_gid == getegid();
}

static bool keeps_content(const struct call_file *file)
{
    const struct request *request = &file->request;
    return file->at.object >= 0 && request->op != OP_DELETE && request->op != OP_CREATE &&
           (!request->arriving || file->exchanges);
}

static bool is_readable(const struct resolved *at)
{
    return faccessat(at->object, "", R_OK, AT_EMPTY_PATH | AT_EACCESS) == 0;
}

/* A system's logs start afresh. dpkg makes a backup of each file that it is about to replace. */
static bool starts_empty(const struct call_file *file)
{
    const struct request *request = &file->request;
    if (!file->at.info.st_size)
        return true;
    if (request->op == OP_MODIFY)
        return file->staging == STAGE_REPLACED || path_within(request->target, "/var/log");
    if (request->op == OP_CHMOD || request->op == OP_CHOWN || request->op == OP_TIMES)
        return path_within(request->target, "/var/log");
    return request->op == OP_LINK && text_ends(request->other, ".dpkg-tmp") &&
           !is_readable(&file->at);
}

static int authorise_read(struct call *call, const struct call_file *file)
{
    if (!is_readable(&file->at))
        return -EACCES;
    struct call_file read = { .lookup = file->lookup, .at = file->at, .misled = file->misled };
    file_describe(call, &read, KIND_READ, OP_READ);
    int result = file_authorise(call, &read, R_OK);
    if (result == 0)
        file_record(call, &read, 0);
    read.at = (struct resolved)RESOLVED_NONE;
    file_release(&read);
    return result;
}

static int write_content(const struct resolved *at, int copy)
{
    AUTO_FD int source = open(fd_path(at->object).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t sent = source < 0 ? -1 : 1;
    while (sent > 0)
        sent = TEMP_FAILURE_RETRY(sendfile(copy, source, NULL, INT_MAX));
    return result_of(sent);
}

static int make_file(struct call *call, const struct resolved *at, const char *name, bool empty)
{
    AUTO_FD int copy = openat(at->parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    return limits_note_write(call->deps->limits, copy)
               ?: (empty ? 0 : write_content(at, copy))
               ?: result_of(fchmod(copy, at->info.st_mode & ACCESSPERMS));
}

static int make_symlink(const struct resolved *at, const char *name)
{
    char text[PATH_MAX] = "";
    bool failed = readlinkat(at->object, "", text, sizeof text - 1) < 0 ||
                  symlinkat(text, at->parent, name) < 0;
    return failed ? -errno : 0;
}

/* Another thread may have replaced the file first, and written to its copy since. */
static int take_name(struct call *call, const struct resolved *at, const char *name)
{
    struct stat now;
    pthread_rwlock_wrlock(&call->broker->names);
    bool unchanged = fstatat(at->parent, at->name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
                     now.st_dev == at->info.st_dev && now.st_ino == at->info.st_ino;
    int result = unchanged ? result_of(renameat(at->parent, name, at->parent, at->name)) : -ESTALE;
    pthread_rwlock_unlock(&call->broker->names);
    return result;
}

/* No run can make or change a file of this name. The caller frees it. */
static char *temporary_name(void)
{
    return string_format(STAGED_NAME_PREFIX "copy-%d", gettid());
}

static int replace(struct call *call, const struct resolved *at, bool empty)
{
    AUTO_FREE char *name = temporary_name();
    const struct timespec times[] = { at->info.st_atim, at->info.st_mtim };
    unlinkat(at->parent, name, 0);
    int result = (S_ISLNK(at->info.st_mode) ? make_symlink(at, name)
                                            : make_file(call, at, name, empty))
                     ?: result_of(utimensat(at->parent, name, times, AT_SYMLINK_NOFOLLOW))
                     ?: take_name(call, at, name);
    if (result < 0)
        unlinkat(at->parent, name, 0);
    return result == 0 || result == -ESTALE ? CALL_AGAIN : result;
}

/* A mounted layer must not change, so only the next run can have a mirror of the folder. */
static void tell_of_new_folder(struct call *call, const struct resolved *at)
{
    struct stat folder;
    if (at->parent < 0 || fstat(at->parent, &folder) < 0 || is_mapped(&folder) ||
        atomic_exchange(&call->broker->fs.told_of_new_folder, true))
        return;
    host_folders_mark_stale();
    AUTO_FREE char *path = path_parent(at->path.data);
    AUTO_FREE char *text = string_format(
        "%s is new on the host, so this run cannot write there; the system's next run can", path);
    notices_announce(call->deps->notices, "system", text);
}

/* The system's list of packages is about to branch off from the host's. */
static int record_host_packages(struct call *call, const struct resolved *at)
{
    struct sandbox_fs *fs = &call->broker->fs;
    int status = fs->plan->system->host_status;
    if (status < 0 || at->parent < 0 || fs->recorded_packages ||
        !text_equal(at->path.data, DPKG_STATUS))
        return 0;
    AUTO_BUFFER struct buffer record = { 0 };
    AUTO_FREE char *name = temporary_name();
    AUTO_FD int above = open_limited(at->parent, "..", O_PATH, 0);
    int result = above < 0 ? above : host_packages_record(status, &record)
                     ?: io_write_file(above, name, record.data, record.length, 0644)
                     ?: result_of(renameat(above, name, above, path_name(HOST_RECORD)));
    fs->recorded_packages = result == 0;
    return result;
}

static int copy_if_needed(struct call *call, struct call_file *file)
{
    const struct resolved *at = &file->at;
    if (!keeps_content(file))
        return 0;
    if (S_ISLNK(at->info.st_mode) && at->parent >= 0 && !at->slash && !is_mapped(&at->info))
        return replace(call, at, false);
    if (system_fs_is_own(&call->broker->fs, at))
        return 0;
    bool has_name = at->parent >= 0 && !at->slash;
    if (has_name && starts_empty(file))
        return at->info.st_size || !is_mapped(&at->info) ? replace(call, at, true) : 0;
    /* The kernel cannot copy such a file, and a descriptor would not lead to the broker's copy. */
    if (!has_name && !is_mapped(&at->info))
        return -EPERM;
    int result = authorise_read(call, file);
    return result == 0 && !is_mapped(&at->info) ? replace(call, at, false) : result;
}

/* The file or folder of the system whose write permission the call needs, or -1. */
static int needs_writable(const struct call_file *file)
{
    const struct resolved *at = &file->at;
    switch (file->request.op) {
    case OP_MODIFY:
        return S_ISREG(at->info.st_mode) ? at->object : -1;
    case OP_LINK:
        return file->request.arriving && at->object < 0 ? at->parent : -1;
    case OP_CREATE:
    case OP_DELETE:
    case OP_RENAME:
    case OP_SYMLINK:
    case OP_MKDIR:
        /* The folder that holds a mount point may be the host's. */
        return at->object < 0 || !is_mount_point(at->object) ? at->parent : -1;
    default:
        return -1;
    }
}

/* Root ignores a file's mode, and packages' scripts rely on that. The broker has no such right, so
 * it gives the owner write permission, as the caller could have done with chmod. A chmod copies the
 * file up, so this must come after copy_if_needed has allowed that. */
static void override_mode_for_root(struct call *call, const struct call_file *file)
{
    int fd = needs_writable(file);
    struct stat info;
    if (fd >= 0 && fstat(fd, &info) == 0 && !(info.st_mode & S_IWUSR) &&
        pretended_ids_is_root(call))
        chmod(fd_path(fd).text, (info.st_mode & ALLPERMS) | S_IWUSR);
}

int system_copy_prepare(struct call *call, struct call_file *file)
{
    tell_of_new_folder(call, &file->at);
    int result = record_host_packages(call, &file->at) ?: copy_if_needed(call, file);
    if (result == 0)
        override_mode_for_root(call, file);
    return result;
}

int serve_access(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    const struct resolved *at = &file.at;
    uint32_t wanted = (uint32_t)call_value(call, 0);
    int flags = call_flags(call);
    if (wanted > (R_OK | W_OK | X_OK) || (flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW)) ||
        file_find(call, call->shape->dir, call->shape->path,
                  flags & AT_SYMLINK_NOFOLLOW ? FOLLOW_WITH_SLASH : FOLLOW_ALWAYS, &file) < 0 ||
        at->object < 0 || !S_ISREG(at->info.st_mode) || !system_fs_holds(&call->broker->fs, at))
        return CALL_CONTINUE;
    bool can_be_copied = !at->info.st_size || is_readable(at);
    /* The copy would be the user's own, with the same mode. */
    uint32_t granted = at->info.st_mode >> 6 | (pretended_ids_is_root(call) ? W_OK : 0);
    return can_be_copied && (granted & wanted) == wanted ? 0 : CALL_CONTINUE;
}
