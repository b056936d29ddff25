#include "supervisor/broker/calls/open_fast.h"

#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/tool_targets.h"
#include "supervisor/broker/resolve/host_view.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/broker/stage/staging.h"
#include "supervisor/decide/decide.h"
#include "supervisor/sandbox/plan/plan.h"

#include <fcntl.h>
#include <linux/openat2.h>

enum {
/* glibc's is 0 on 64-bit machines, where other C libraries pass the kernel's. */
#ifdef __aarch64__
    LARGE_FILE = 0400000,
#else
    LARGE_FILE = 0100000,
#endif
    USUAL_FLAGS = O_CLOEXEC | O_DIRECTORY | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK | LARGE_FILE,

};

static bool has_only_plain_names(const char *path)
{
    for (const char *name = path;; name++) {
        size_t length = strcspn(name, "/");
        if (!length || (name[0] == '.' && (length == 1 || (length == 2 && name[1] == '.'))))
            return false;
        name += length;
        if (!*name)
            return true;
    }
}

/* The kernel marks the name of a folder that has been removed. */
static bool add_starting_folder(const struct lookup *lookup, struct buffer *name)
{
    char link[16] = "cwd";
    char text[PATH_MAX];
    if (lookup->dir != AT_FDCWD)
        snprintf(link, sizeof link, "fd/%d", lookup->dir);
    ssize_t length = readlinkat(lookup->caller->folder, link, text, sizeof text);
    if (length <= 0 || text[0] != '/')
        return false;
    buffer_add(name, text, length == 1 ? 0 : (size_t)length);
    return !text_ends(buffer_text(name), " (deleted)");
}

/* Fills an empty buffer with the file's true name, supposing that no symlink lies on the way. False
 * where the text alone does not tell. */
static bool name_lexically(const struct lookup *lookup, struct buffer *name)
{
    bool absolute = lookup->path[0] == '/';
    const char *path = lookup->path + absolute;
    while (text_starts(path, "./"))
        path += 2;
    if (!has_only_plain_names(path) || (!absolute && !add_starting_folder(lookup, name)))
        return false;
    buffer_add_byte(name, '/');
    buffer_add_text(name, path);
    return true;
}

/* Whose such a file is cannot be told from its name, and opening it may have an effect. */
static bool needs_pinning(const struct sandbox_fs *fs, const char *path)
{
    return path_within(path, "/dev") || path_within(path, "/proc") || path_within(path, "/sys") ||
           plan_is_scratch(fs->plan, path) || replacement_content(fs, path);
}

/* It may be a FIFO or be leased. Returns a descriptor, -errno or a CALL_ result. */
static int open_blocking(struct call *call, const char *path, int flags)
{
    int result = call_block_begin_brief(call);
    if (result < 0)
        return result;
    int fd;
    do
        fd = open_limited(call->broker->fs.sandbox->root, path + 1, (uint64_t)flags | O_NOCTTY,
                          RESOLVE_NO_SYMLINKS);
    while (fd == -EINTR && !call->interruption);
    result = call_block_end(call);
    return fd == -EINTR ? result : fd;
}

static bool still_has_name(const struct lookup *lookup, const char *name)
{
    AUTO_BUFFER struct buffer again = { 0 };
    return lookup->path[0] == '/' ||
           (name_lexically(lookup, &again) && text_equal(again.data, name));
}

static bool rules_allow(struct call *call, struct request *request, bool directory,
                        struct ruling *ruling)
{
    request->directory = directory;
    request->op = directory ? OP_LIST : OP_READ;
    ruling_release(ruling);
    decide_by_rules(call->deps->decider, call->process, request, ruling);
    /* The slow path looks at the content of files that may hold credentials. */
    return ruling->decision.verdict == VERDICT_ALLOW && !ruling->decision.by_credential &&
           !ruling->decision.secret;
}

/* The first decision had only the name and the flags to go by. */
static bool is_allowed_as_opened(struct call *call, int fd, const struct stat *info,
                                 struct request *request, struct ruling *ruling)
{
    struct sandbox_fs *fs = &call->broker->fs;
    if (S_ISCHR(info->st_mode) || always_denied_reason(fs, fd, info, request->target, false))
        return false;
    request->scratch = fs->flat && sandbox_fs_is_scratch(fs, request->target, fd, false);
    bool as_decided = !request->scratch && request->directory == S_ISDIR(info->st_mode);
    return as_decided || rules_allow(call, request, S_ISDIR(info->st_mode), ruling);
}

/* This is safe without pinning: the open starts at the run's root and follows no symlink, so it
 * reaches whatever has the decided name at that moment. What can go wrong is that a relative path
 * no longer has that name, because its starting folder was moved; that is left to the slow path. */
bool open_fast(struct call *call, const struct lookup *lookup, int flags, int *result)
{
    struct broker *broker = call->broker;
    unsigned moves = broker->folder_moves;
    /* A broker thread that waits to open a FIFO for a dead caller would pass for its writer. */
    if ((flags & ~USUAL_FLAGS) || call->approvals || broker->waiting_opens || moves % 2 ||
        !staging_is_idle(broker->staging))
        return false;

    AUTO_BUFFER struct buffer name = { 0 };
    if (!name_lexically(lookup, &name) || needs_pinning(&broker->fs, name.data) ||
        (lookup->host_view && host_view_serves(&broker->fs, name.data)))
        return false;
    if (tool_targets_may_include(call, name.data))
        return false;
    struct request request = { .kind = KIND_READ, .target = name.data };
    AUTO_RULING struct ruling ruling = { 0 };
    if (!rules_allow(call, &request, flags & O_DIRECTORY, &ruling) ||
        ((flags & O_DIRECTORY) &&
         decide_removes_tree(call->deps->decider, call->process, name.data)))
        return false;

    AUTO_FD int fd = *result = open_blocking(call, name.data, flags);
    bool moved = lookup->path[0] != '/' && moves != broker->folder_moves;
    if (fd < 0)
        return fd <= CALL_RESTART || (fd == -ENOENT && !moved && still_has_name(lookup, name.data));

    /* A FIFO cannot be opened a second time: its writer has been let go, and may not come again. */
    struct stat info;
    if (fstat(fd, &info) < 0 || (moved && !S_ISFIFO(info.st_mode)) ||
        !is_allowed_as_opened(call, fd, &info, &request, &ruling))
        return false;
    decide_record_allowed(call->deps->decider, call->process, &request, &ruling, 0);
    *result = install_fd_by_type(call, &fd, &info, flags);
    return true;
}

bool open_fast_finds(struct call *call, const struct lookup *lookup)
{
    if (lookup->path[0] != '/' || lookup->host_view || !has_only_plain_names(lookup->path + 1) ||
        !staging_is_idle(call->broker->staging))
        return false;
    AUTO_FD int fd = open_limited(call->broker->fs.sandbox->root, lookup->path + 1,
                                  O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    return fd >= 0;
}
