#include "supervisor/broker/calls/open_fast.h"

#include "share/base/path.h"
#include "share/base/text.h"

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
    UNDECIDED = 1,
};

/* Whose such a file is cannot be told from its name, and opening it may have an effect. */
static bool needs_pinning(const struct view *view, const char *path)
{
    return path_within(path, "/dev") || path_within(path, "/proc") || path_within(path, "/sys") ||
           plan_is_scratch(view->plan, path) || view_stand_in(view, path);
}

/* It may be a FIFO or be leased. Returns a descriptor, -errno or a CALL_ result. */
static int open_parked(struct call *call, const char *path, int flags)
{
    int result = call_park_briefly(call);
    if (result < 0)
        return result;
    int fd;
    do
        fd = open_limited(call->broker->view.sandbox->root, path + 1, (uint64_t)flags | O_NOCTTY,
                          RESOLVE_NO_SYMLINKS);
    while (fd == -EINTR && !call->interruption);
    result = call_unpark(call);
    return fd == -EINTR ? result : fd;
}

static bool is_spelt_alike(const struct file *file)
{
    AUTO_BUFFER struct buffer again = { 0 };
    return resolve_spell(&file->lookup, &again) && text_equal(again.data, file->at.path.data);
}

/* The file that is opened is the one whose name was judged, whatever is moved meanwhile. But a
 * relative path means another once its starting folder has been moved. */
static int open_by_name(struct call *call, struct file *file, int flags)
{
    struct broker *broker = call->broker;
    struct resolved *at = &file->at;
    bool relative = file->lookup.path[0] != '/';
    unsigned moves = broker->folder_moves;
    if (moves % 2 || !resolve_spell(&file->lookup, &at->path) ||
        needs_pinning(&broker->view, at->path.data))
        return UNDECIDED;
    bool lists = flags & O_DIRECTORY;
    const struct request request = { KIND_READ, lists ? OP_LIST : OP_READ, at->path.data,
                                     .directory = lists };
    gate_judge_by_rules(call->parts->gate, &request, &file->ruling);
    if (file->ruling.decision.verdict != VERDICT_ALLOW)
        return UNDECIDED;

    int fd = open_parked(call, at->path.data, flags);
    bool moved = relative && moves != broker->folder_moves;
    if (fd == -ENOENT)
        return moved || (relative && !is_spelt_alike(file)) ? UNDECIDED : fd;
    if (fd < 0)
        return fd == -ELOOP || fd <= CALL_RESTART ? fd : UNDECIDED;
    at->object = fd;
    /* A FIFO's writer has been let go by now, and may not come again. */
    if (fstat(fd, &at->facts) < 0 || (moved && !S_ISFIFO(at->facts.st_mode)) ||
        S_ISCHR(at->facts.st_mode))
        return UNDECIDED;
    file->opened = true;
    file->ruled = lists == S_ISDIR(at->facts.st_mode) && !plan_temporary_folder(at->path.data);
    return 0;
}

int quick_find(struct call *call, struct file *file, int flags)
{
    /* An open that waits for a caller who has died would pass for a FIFO's writer. */
    bool usual = !(flags & ~USUAL_FLAGS) && !call->passes && !call->broker->waiting_opens;
    int result = usual ? open_by_name(call, file, flags) : UNDECIDED;
    if (!file->ruled)
        ruling_release(&file->ruling);
    if (result != UNDECIDED && result != -ELOOP)
        return result;
    resolved_release(&file->at);
    return result == -ELOOP ? resolve_by_symlinks(&file->lookup, &file->at)
                            : resolve_to_read(&file->lookup, &file->at);
}
