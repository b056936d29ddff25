/* The open family. open_path is the whole way: it copies the path, tries the fast path, and else
 * resolves the path to a pinned file. That is decided, and reopened or created for the caller. */
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/advice.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/calls/file_call.h"
#include "supervisor/broker/calls/hook_call.h"
#include "supervisor/broker/calls/host_temporary.h"
#include "supervisor/broker/calls/host_view_calls.h"
#include "supervisor/broker/calls/open_fast.h"
#include "supervisor/broker/calls/runner_guard.h"
#include "supervisor/broker/calls/stand_in.h"
#include "supervisor/broker/calls/store_links.h"
#include "supervisor/broker/resolve/system_fs.h"
#include "supervisor/broker/serve/blocked_calls.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/broker/stage/credentials.h"
#include "supervisor/hooks/hook_setup.h"
#include "supervisor/limit/limits.h"
#include "supervisor/process/procfs.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

enum {
    UNNAMED = O_TMPFILE & ~O_DIRECTORY,
    TOUCH_FLAGS = O_WRONLY | O_CREAT | O_NOCTTY | O_NONBLOCK,
    MAX_OPEN_HOW_SIZE = 4096,
    MEMORY_MAJOR = 1,
    TERMINAL_MAJOR = 5,
    PTMX_MINOR = 2,
    PTS_MAJOR = 136,
};

static bool writes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

static bool is_device(const struct resolved *at, unsigned major, unsigned minor)
{
    return S_ISCHR(at->info.st_mode) && at->info.st_rdev == makedev(major, minor);
}

/* In flat isolation nothing is mounted, and stat shows the host's file. */
static int serve_replacement(struct call *call, const struct resolved *at, const char *content,
                             int flags)
{
    const struct buffer text = { .data = (char *)content, .length = strlen(content) };
    struct stat like = at->info;
    like.st_mode = S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH;
    AUTO_FD int fd = at->replacement < 0
                         ? memory_file_new(&text, &like)
                         : result_of(open(fd_path(at->replacement).text, O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return fd;
    return at->replacement < 0 && at->object >= 0 ? stand_in_install(call, fd, flags, &at->info)
                                                  : install_fd_and_reply(call, &fd, flags);
}

static int open_pinned(const struct call *call, const struct resolved *at, int flags, mode_t mode)
{
    flags = (flags & ~(O_CREAT | O_NOFOLLOW | O_TRUNC)) | O_CLOEXEC | O_NOCTTY;
    return result_of(openat(call->broker->fs.own_fds, fd_name(at->object).text, flags, mode));
}

/* Only a FIFO, a device or a leased file can block, and for those the call counts as blocked. */
static int reopen(struct call *call, const struct resolved *at, int flags)
{
    mode_t type = at->info.st_mode;
    if (S_ISFIFO(type))
        blocked_calls_clear_gone(call->broker->blocked_calls);
    if ((flags & O_NONBLOCK) || S_ISDIR(type) || S_ISSOCK(type) ||
        (S_ISCHR(type) && major(at->info.st_rdev) == MEMORY_MAJOR))
        return open_pinned(call, at, flags, 0);
    if (S_ISREG(type)) {
        int fd = open_pinned(call, at, flags | O_NONBLOCK, 0);
        if (fd >= 0)
            fcntl(fd, F_SETFL, flags);
        if (fd != -EWOULDBLOCK)
            return fd;
    }
    int result = call_block_begin(call);
    if (result < 0)
        return result;
    int fd;
    call->broker->waiting_opens++;
    do
        fd = open_pinned(call, at, flags, 0);
    while (fd == -EINTR && !call->interruption);
    call->broker->waiting_opens--;
    result = call_block_end(call);
    return fd == -EINTR ? result : fd;
}

static int create(struct call *call, struct call_file *file, int flags, mode_t mode)
{
    struct resolved *at = &file->at;
    bool unnamed = flags & UNNAMED;
    struct journalled_change change = { 0 };
    file_describe(call, file, KIND_WRITE, OP_CREATE);
    file->request.like_mkstemp =
        (flags & (O_ACCMODE | O_EXCL)) == (O_RDWR | O_EXCL) && mode == (S_IRUSR | S_IWUSR);
    file->request.scratch |= unnamed && plan_temporary_folder(at->path.data) &&
                             strcmp(plan_temporary_folder(at->path.data), at->path.data) == 0;
    file->staging = unnamed || (flags & O_ACCMODE) == O_RDONLY ? STAGE_NEVER : STAGE_REPLACED;
    int result = file_authorise(call, file, unnamed ? 0 : W_OK);
    if (result == FILE_TO_STAGE)
        return staging_open(call, at, &file->request, flags, mode, VIEW_ALL);
    if (result == -EACCES && file->ruling.decision.rule && file->ruling.decision.rule->declines) {
        if (advice_is_zsh_dump(at->path.data)) {
            AUTO_FD int null = result_of(open("/dev/null", O_WRONLY | O_CLOEXEC));
            return null < 0 ? null : install_fd(call, null, flags);
        }
        advice_on_declined_create(call);
    }
    if (result == 0)
        result = file_adopt_umask(call);
    if (result == 0 && !unnamed)
        result = change_begin(call, &change, file, NULL);
    if (result < 0)
        return result;

    /* O_EXCL: what was allowed is a new file, and not whatever has taken the name since. */
    mode &= ~(mode_t)(S_ISUID | S_ISGID);
    file_opening_to_write(call);
    AUTO_FD int fd =
        unnamed
            ? open_pinned(call, at, flags, mode)
            : result_of(openat(at->parent, at->name, flags | O_EXCL | O_CLOEXEC | O_NOCTTY, mode));
    file_opened_to_write(call, file, fd, true);
    result = fd < 0 ? fd : limits_note_write(call->deps->limits, fd);
    if (result == 0)
        result = install_fd(call, fd, flags);
    if (result < 0 && fd >= 0 && !unnamed)
        unlinkat(at->parent, at->name, 0);
    if (result >= 0 && !unnamed)
        sandbox_fs_note_name(&call->broker->fs, at->path.data, true);
    change_end(call, &change, result, result < 0 ? -1 : fd);
    return file_record(call, file, fd == -EEXIST && !(flags & O_EXCL) ? CALL_AGAIN : result);
}

/* The file is emptied last, so that an open that fails with EMFILE has destroyed nothing. */
static int open_to_write(struct call *call, struct call_file *file, int flags, bool save_for_undo)
{
    const struct resolved *at = &file->at;
    bool truncates = (flags & O_TRUNC);
    bool read_only = (flags & O_ACCMODE) == O_RDONLY || (flags & O_ACCMODE) == O_ACCMODE;
    save_for_undo &= at->info.st_dev != call->broker->fs.proc_device;
    file_opening_to_write(call);
    AUTO_FD int fd = reopen(call, at, flags);
    file_opened_to_write(call, file, fd, save_for_undo);
    struct journalled_change change = { .saved = { .truncates = truncates, .opened = !read_only } };
    int result = fd < 0 ? fd : limits_note_write(call->deps->limits, fd);
    if (result == 0 && save_for_undo)
        result = change_begin(call, &change, file, NULL);
    if (result < 0)
        return result;
    result = install_fd(call, fd, flags);
    if (result >= 0 && truncates &&
        (read_only ? truncate(fd_path(fd).text, 0) : ftruncate(fd, 0)) < 0 && errno != EINVAL)
        result = -errno;
    file->emptied = truncates;
    change_end(call, &change, result, result < 0 ? -1 : fd);
    return result;
}

/* /dev/tty means the opener's own terminal, and the opener is the broker. */
static int find_terminal(struct call *call, struct call_file *file)
{
    dev_t terminal = procfs_terminal(call->tid);
    if (major(terminal) != PTS_MAJOR)
        return -ENXIO;
    AUTO_FREE char *path = string_format("/dev/pts/%u", minor(terminal));
    struct lookup lookup = file->lookup;
    lookup.path = path;
    lookup.limits = 0;
    resolved_release(&file->at);
    int result = resolve(&lookup, &file->at);
    return result < 0 || file->at.object < 0 ? -ENXIO : 0;
}

/* Opening /dev/stdout again gives the caller nothing that it does not hold. */
static bool is_held(const struct resolved *at, int flags)
{
    if (at->held < 0 || (at->held & O_PATH) || (at->held & O_ACCMODE) == O_ACCMODE)
        return false;
    int wanted = (flags & O_TRUNC) && (flags & O_ACCMODE) == O_RDONLY ? O_RDWR : flags & O_ACCMODE;
    return (at->held & O_ACCMODE) == O_RDWR || (at->held & O_ACCMODE) == wanted;
}

/* Reopening leaves out O_TRUNC, and with it the kernel's check of the right to write. */
static int check_truncation(const struct resolved *at, int flags)
{
    if (!(flags & O_TRUNC) || (flags & O_ACCMODE) != O_RDONLY)
        return 0;
    return result_of(faccessat(at->object, "", W_OK, AT_EMPTY_PATH | AT_EACCESS));
}

static int give_reopened(struct call *call, const struct resolved *at, int *fd, int flags)
{
    if (is_device(at, TERMINAL_MAJOR, PTMX_MINOR))
        sandbox_fs_note_terminal(&call->broker->fs, *fd);
    return install_fd_by_type(call, fd, &at->info, flags);
}

/* A file that the caller holds already, or that has no name for a rule to match. There is nothing
 * to decide, record or save. */
static int open_own(struct call *call, struct call_file *file, int flags)
{
    const struct resolved *at = &file->at;
    if (file->staged && staging_is_unreadable(file->staged) && (flags & O_ACCMODE) != O_WRONLY)
        return -EACCES;
    int result = check_truncation(at, flags);
    if (result < 0)
        return result;
    if (S_ISREG(at->info.st_mode) && writes(flags))
        return open_to_write(call, file, flags, false);
    AUTO_FD int fd = reopen(call, at, flags);
    return fd < 0 ? fd : give_reopened(call, at, &fd, flags);
}

static int open_masked(struct call *call, struct call_file *file, int flags)
{
    const struct resolved *at = &file->at;
    AUTO_FD int fd = credentials_open_masked(call->broker, at->path.data, at->object);
    return file_record(call, file, fd) < 0 ? fd : stand_in_install(call, fd, flags, &at->info);
}

/* `rm -r` is stopped as it enters a folder that it may not remove. Later it would print an error
 * for each file. Guarded folders are left to be judged file by file. */
static int authorise_removal(struct call *call, const struct call_file *file)
{
    if (call->broker->fs.plan->trial ||
        !decide_removes_tree(call->deps->decider, call->process, file->request.target) ||
        faccessat(file->at.object, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return 0;
    struct request removal = file->request;
    removal.kind = KIND_WRITE;
    removal.op = OP_DELETE;
    AUTO_RULING struct ruling ruling = { 0 };
    call_decide(call, &removal, &ruling);
    if (ruling.decision.sensitive)
        return 0;
    if (ruling.event && ruling.decision.verdict == VERDICT_ALLOW)
        decide_record_allowed(call->deps->decider, call->process, &removal, &ruling, 0);
    return call_ask_or_refuse(call, &removal, &ruling);
}

static int open_existing(struct call *call, struct call_file *file, int flags)
{
    struct resolved *at = &file->at;
    int result = is_device(at, TERMINAL_MAJOR, 0) ? find_terminal(call, file) : 0;
    if (result < 0)
        return result;
    /* To search one file, Claude Code opens it and gives ripgrep /proc/self/fd/3. */
    if (at->anonymous || (is_held(at, flags) && !file->tool_target))
        return open_own(call, file, flags);

    if (writes(flags))
        file_describe(call, file, KIND_WRITE, OP_MODIFY);
    else
        file_describe(call, file, KIND_READ, S_ISDIR(at->info.st_mode) ? OP_LIST : OP_READ);
    if ((flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR)
        file->staging = flags & O_TRUNC  ? STAGE_REPLACED
                        : flags & O_RDWR ? STAGE_READ
                                         : STAGE_EDITED;
    file->may_mask = !writes(flags);
    file->keeps_content = (flags & O_APPEND) || (flags & TOUCH_FLAGS) == TOUCH_FLAGS;
    result = file_authorise(call, file, writes(flags) ? W_OK : R_OK) ?: check_truncation(at, flags);
    if (result == FILE_TO_STAGE)
        return staging_open(call, at, &file->request, flags, 0, file->view);
    if (result == 0 && file->request.op == OP_LIST)
        result = authorise_removal(call, file);
    if (result < 0)
        return result;

    if (file->ruling.decision.masked)
        return open_masked(call, file, flags);
    if (S_ISREG(at->info.st_mode) && writes(flags))
        return store_links_detach(call, file)
                   ?: file_record(call, file, open_to_write(call, file, flags, true));
    AUTO_FD int fd = reopen(call, at, flags);
    if (file_record(call, file, fd) < 0)
        return fd;
    struct stat placeholder;
    if (at->foreign && at->replacement >= 0 && fstat(at->replacement, &placeholder) == 0)
        return stand_in_install(call, fd, flags, &placeholder);
    return give_reopened(call, at, &fd, flags);
}

static int open_found(struct call *call, struct call_file *file, int flags, mode_t mode)
{
    const struct resolved *at = &file->at;
    mode_t type = at->info.st_mode;
    if (at->object < 0)
        return (flags & O_CREAT) && !path_within(at->path.data, "/proc")
                   ? create(call, file, flags, mode)
                   : -ENOENT;
    if ((flags & O_CREAT) && (flags & O_EXCL))
        return -EEXIST;
    if ((flags & O_DIRECTORY) && !S_ISDIR(type))
        return -ENOTDIR;
    if (flags & UNNAMED)
        return create(call, file, flags, mode);
    if (S_ISLNK(type))
        return -ELOOP;
    if (S_ISDIR(type) && (writes(flags) || (flags & O_CREAT)))
        return -EISDIR;
    return S_ISSOCK(type) ? -ENXIO : open_existing(call, file, flags);
}

/* A system's /etc/hosts starts with the run's text, and commands may add names to it. The agent
 * never reads it, or a command could choose where the agent's requests go. */
static bool reads_systems_hosts(const struct call *call, const struct call_file *file)
{
    return text_equal(file->at.path.data, "/etc/hosts") && !file->lookup.host_view &&
           !process_is_agent(call->process) && system_fs_is_own(&call->broker->fs, &file->at);
}

static int open_path(struct call *call, int flags, mode_t mode, uint64_t limits)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    const struct sandbox_fs *fs = &call->broker->fs;
    int result = file_read_path(call, call->shape->dir, call->shape->path, &file);
    if (result < 0)
        return result;
    if (flags & O_PATH) {
        if ((result = host_view_check_path_only(call, &file, flags)) < 0)
            return result;
        flags = (flags & (O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW)) | O_NONBLOCK;
    }
    bool only_reads = !writes(flags) && !(flags & O_CREAT);
    if (!only_reads && text_equal(file.lookup.path, HOOK_PATH))
        return serve_hook(call, flags);
    bool replaceable = only_reads && !limits && !(flags & O_DIRECTORY);

    bool exclusive = (flags & O_CREAT) && (flags & O_EXCL);
    file.lookup.follow = (flags & O_NOFOLLOW) || exclusive ? FOLLOW_WITH_SLASH : FOLLOW_ALWAYS;
    file.lookup.creating = flags & O_CREAT;
    file.lookup.limits = limits;
    if (only_reads && !limits && !runner_guard_applies(call) &&
        open_fast(call, &file.lookup, flags, &result))
        return result;
    result = file_resolve(call, &file);
    const char *content = replaceable ? replacement_content(fs, file.lookup.path) : NULL;
    if (replaceable && !content && result == 0)
        content = replacement_content(fs, file.at.path.data);
    if (content && (result < 0 || !reads_systems_hosts(call, &file)))
        return serve_replacement(call, &file.at, content, flags);
    if (only_reads)
        result = host_temporary_find(call, &file, host_view_finish_read(call, &file, result));
    else if (result == 0)
        result = host_temporary_give_way(call, &file.at, exclusive);
    return result < 0 ? result : open_found(call, &file, flags, mode);
}

int serve_open(struct call *call)
{
    int flags = call_flags(call);
    /* The kernel checks flags before it looks at the path, and its rules differ by version. */
    if (((flags & UNNAMED) || ((flags & O_CREAT) && (flags & O_DIRECTORY))) &&
        openat(-1, "", flags, 0) < 0 && errno == EINVAL)
        return -EINVAL;
    return open_path(call, flags, (mode_t)call_value(call, 0), 0);
}

int serve_openat2(struct call *call)
{
    union {
        struct open_how how;
        char bytes[MAX_OPEN_HOW_SIZE];
    } given;
    uint64_t size = call_value(call, 1);
    if (size < sizeof given.how || size > sizeof given)
        return size < sizeof given.how ? -EINVAL : -E2BIG;
    int result = call_read(call, call_value(call, 0), &given, size);
    if (result < 0)
        return result;
    if (syscall(SYS_openat2, -1, "", &given, size) < 0 && errno != ENOENT)
        return -errno;
    /* A newer kernel may know of fields and flags that this broker would not honour. */
    for (size_t i = sizeof given.how; i < size; i++)
        if (given.bytes[i])
            return -E2BIG;
    if (given.how.flags >= 2ULL * UNNAMED || given.how.resolve >= 2ULL * RESOLVE_CACHED)
        return -EINVAL;
    int flags = (int)given.how.flags;
    /* No O_PATH descriptor can be handed over, so one for reading stands in. */
    if (flags & O_PATH)
        flags = (flags & ~O_PATH) | O_NONBLOCK;
    return open_path(call, flags, (mode_t)given.how.mode, given.how.resolve & ~RESOLVE_CACHED);
}

/* A lock or lease lasts until the file's last copy is closed, and after install_fd_and_reply the
 * caller may run while the broker still has one. A lock that waits anyway is not trapped. */
int serve_lock(struct call *call)
{
    install_fd_wait_for_copies(call);
    return CALL_CONTINUE;
}
