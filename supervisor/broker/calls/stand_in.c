#include "supervisor/broker/calls/stand_in.h"

#include "share/base/memory.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/broker/stage/staging.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

/* Programs compare just after the open, so only the latest are remembered. */
enum { MAX_STAND_INS = 256 };

struct file_identity {
    dev_t device;
    ino_t inode;
    nlink_t links;
};

struct stand_ins {
    pthread_mutex_t lock;
    size_t count; /* ever */
    struct stand_in {
        struct file_identity given, named;
    } latest[MAX_STAND_INS];
};

struct stand_ins *stand_ins_new(void)
{
    struct stand_ins *stand_ins = memory_new(sizeof *stand_ins);
    pthread_mutex_init(&stand_ins->lock, NULL);
    return stand_ins;
}

static struct file_identity identity_of(const struct stat *info)
{
    return (struct file_identity){ info->st_dev, info->st_ino, info->st_nlink };
}

/* A high number makes the kernel grow the descriptor table, which takes 10 ms or more where threads
 * share it. The folder has a link for each thread, and two more. */
static bool has_threads(const struct call *call)
{
    struct stat tasks;
    return fstatat(call->caller->folder, "task", &tasks, 0) == 0 && tasks.st_nlink > 3;
}

int stand_in_install(struct call *call, int fd, int flags, const struct stat *named)
{
    struct stand_ins *stand_ins = call->broker->stand_ins;
    struct stat given;
    if (has_threads(call))
        return install_fd(call, fd, flags);
    if (fstat(fd, &given) < 0)
        return -errno;
    pthread_mutex_lock(&stand_ins->lock);
    stand_ins->latest[stand_ins->count++ % MAX_STAND_INS] =
        (struct stand_in){ identity_of(&given), identity_of(named) };
    pthread_mutex_unlock(&stand_ins->lock);
    return staging_install_watched_fd(call, fd, flags);
}

/* A call with a path is about its descriptor only if that path is empty. */
static bool asks_about_descriptor(struct call *call)
{
    uint64_t path = call->shape->path ? call->args[call->shape->path - 1] : 0;
    char first = '\0';
    return (call_flags(call) & AT_EMPTY_PATH) &&
           (!path || (call_read(call, path, &first, 1) == 0 && !first));
}

/* Returns a copy of the caller's descriptor if that is a stand-in, and else -1. */
static int find_stand_in(struct call *call, struct stat *info, struct file_identity *named)
{
    struct stand_ins *stand_ins = call->broker->stand_ins;
    AUTO_FD int fd =
        asks_about_descriptor(call) ? process_take_fd(call->process, (int)call->args[0]) : -1;
    if (fd < 0 || fstat(fd, info) < 0)
        return -1;
    bool found = false;
    pthread_mutex_lock(&stand_ins->lock);
    for (size_t age = 1; !found && age <= stand_ins->count && age <= MAX_STAND_INS; age++) {
        const struct stand_in *entry = &stand_ins->latest[(stand_ins->count - age) % MAX_STAND_INS];
        found = entry->given.device == info->st_dev && entry->given.inode == info->st_ino;
        *named = entry->named;
    }
    pthread_mutex_unlock(&stand_ins->lock);
    return found ? fd_take(&fd) : -1;
}

int serve_fstat(struct call *call)
{
    struct stat info;
    struct file_identity named;
    AUTO_FD int fd = find_stand_in(call, &info, &named);
    if (fd < 0)
        return CALL_CONTINUE;
    info.st_dev = named.device;
    info.st_ino = named.inode;
    info.st_nlink = named.links;
    return call_write(call, call_value(call, 0), &info, sizeof info);
}

int serve_statx(struct call *call)
{
    struct stat plain;
    struct statx info;
    struct file_identity named;
    AUTO_FD int fd = find_stand_in(call, &plain, &named);
    if (fd < 0)
        return CALL_CONTINUE;
    if (statx(fd, "", call_flags(call), (unsigned)call_value(call, 0), &info) < 0)
        return -errno;
    info.stx_dev_major = major(named.device);
    info.stx_dev_minor = minor(named.device);
    info.stx_ino = named.inode;
    info.stx_nlink = (uint32_t)named.links;
    return call_write(call, call_value(call, 1), &info, sizeof info);
}
