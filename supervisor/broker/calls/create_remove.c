/* Calls that make or remove one name. */
#include "supervisor/broker/calls/file_call.h"

#include "share/base/text.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/hooks/hook_setup.h"
#include "supervisor/limit/limits.h"

#include <fcntl.h>
#include <string.h>

/* make is called with the folder and name pinned; it returns as a system call does. */
static int make_name(struct call *call, struct call_file *file,
                     int (*make)(const struct resolved *at, const void *how), const void *how)
{
    struct journalled_change change = { 0 };
    int result = file_authorise(call, file, W_OK);
    if (result == 0 && file->request.op != OP_SYMLINK)
        result = file_adopt_umask(call);
    if (result == 0)
        result = change_begin(call, &change, file, NULL);
    if (result < 0)
        return result;
    pthread_rwlock_rdlock(&call->broker->names);
    result = result_of(make(&file->at, how));
    pthread_rwlock_unlock(&call->broker->names);
    if (result == 0)
        sandbox_fs_note_name(&call->broker->fs, file->at.path.data, true);
    change_end(call, &change, result, -1);
    return file_record(call, file, result);
}

static int make_directory(const struct resolved *at, const void *mode)
{
    return mkdirat(at->parent, at->name, *(const mode_t *)mode);
}

static int make_node(const struct resolved *at, const void *mode)
{
    return mknodat(at->parent, at->name, *(const mode_t *)mode, 0);
}

static int make_symlink(const struct resolved *at, const void *text)
{
    return symlinkat(text, at->parent, at->name);
}

int serve_mkdir(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    mode_t mode = (mode_t)call_value(call, 0);
    int result = file_find_new(call, call->shape->dir, call->shape->path, true, &file);
    if (file.lookup.path && process_is_agent(call->process) &&
        text_ends(file.lookup.path, HOOK_PLUGIN_DATA))
        return 0;
    if (result < 0)
        return result;
    file_describe(call, &file, KIND_WRITE, OP_MKDIR);
    file.request.directory = true;
    file.request.like_mkstemp = mode == S_IRWXU;
    return make_name(call, &file, make_directory, &mode);
}

int serve_mknod(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    mode_t mode = (uint16_t)call_value(call, 0) & ~(mode_t)(S_ISUID | S_ISGID);
    bool device = S_ISCHR(mode) || S_ISBLK(mode);
    if (!device && (mode & S_IFMT) && !S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
        return S_ISDIR(mode) ? -EPERM : -EINVAL;
    int result = file_find_new(call, call->shape->dir, call->shape->path, false, &file);
    if (result < 0 || device)
        return result < 0 ? result : -EPERM;
    file_describe(call, &file, KIND_WRITE, OP_CREATE);
    return make_name(call, &file, make_node, &mode);
}

int serve_symlink(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    AUTO_BUFFER struct buffer text = { 0 };
    int result = call_read_text(call, call_value(call, 0), PATH_MAX, &text);
    if (result < 0 || !text.length)
        return result < 0 ? result : -ENOENT;
    result = file_find_new(call, call->shape->dir, call->shape->path, false, &file);
    if (result < 0)
        return result;
    file_describe(call, &file, KIND_WRITE, OP_SYMLINK);
    file.request.directory = true;
    file.request.other = text.data;
    return make_name(call, &file, make_symlink, text.data);
}

/* git tries to remove each folder above a file that it has deleted, .git among them. */
static bool would_ask_in_vain(struct call *call, const struct call_file *file)
{
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(call->deps->decider, call->process, &file->request, &ruling);
    bool asks = ruling.decision.verdict == VERDICT_ASK;
    int fd = asks ? openat(file->at.object, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return fd >= 0 && !io_take_is_empty(fd);
}

int serve_unlink(struct call *call)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    const struct resolved *at = &file.at;
    int flags = call_flags(call);
    if (flags & ~AT_REMOVEDIR)
        return -EINVAL;
    int result = file_find(call, call->shape->dir, call->shape->path, FOLLOW_NEVER, &file);
    if (result < 0 || at->object < 0)
        return result < 0 ? result : at->last_error ? at->last_error : -ENOENT;
    if (at->dots)
        return !flags ? -EISDIR : at->name[0] == '/' ? -EBUSY : at->name[1] ? -ENOTEMPTY : -EINVAL;
    bool directory = S_ISDIR(at->info.st_mode);
    if (!flags && at->slash)
        return directory ? -EISDIR : -ENOTDIR;
    if (directory != (flags != 0)) {
        if (faccessat(at->parent, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
            return -errno;
        return directory ? -EISDIR : -ENOTDIR;
    }
    if (file.staged)
        return staging_discard(file.staged) ? CALL_AGAIN : 0;
    if (is_mount_point(at->object) ||
        string_list_contains(&call->broker->fs.plan->private_folders, at->path.data))
        return -EBUSY;

    file_describe(call, &file, KIND_WRITE, OP_DELETE);
    if (directory && would_ask_in_vain(call, &file))
        return -ENOTEMPTY;
    return file_authorise(call, &file, W_OK) ?: file_remove(call, &file);
}
