/* Calls that take from another process or change it, which are trapped in a run that has an agent.
 * The broker makes them itself, since an id or a pidfd could come to mean the agent after a check.
 */
#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/calls/file_call.h"
#include "supervisor/broker/resolve/process_access.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <sys/uio.h>

enum { CHUNK = 64 << 10, MAX_TRANSFER = 1 << 30 };

/* The buffers that are still to be copied. */
struct vector {
    struct iovec items[UIO_MAXIOV];
    size_t count;
    size_t at;
};

static int read_vector(struct call *call, unsigned argument, struct vector *vector)
{
    vector->count = call->args[argument + 1];
    if (vector->count > UIO_MAXIOV)
        return -EINVAL;
    return call_read(call, call->args[argument], vector->items,
                     vector->count * sizeof(struct iovec));
}

static struct iovec *next_buffer(struct vector *vector)
{
    while (vector->at < vector->count && !vector->items[vector->at].iov_len)
        vector->at++;
    return vector->at < vector->count ? &vector->items[vector->at] : NULL;
}

static void advance(struct iovec *buffer, size_t size)
{
    *buffer = (struct iovec){ (void *)((uint64_t)buffer->iov_base + size), buffer->iov_len - size };
}

/* Returns how many bytes were copied, which is 0 or less at an address that is not mapped. */
static ssize_t copy_chunk(struct call *call, int memory, const struct iovec *own,
                          const struct iovec *other, char *bytes)
{
    size_t size = own->iov_len < other->iov_len ? own->iov_len : other->iov_len;
    size = size < CHUNK ? size : CHUNK;
    if (call_flags(call) == O_WRONLY)
        return call_read(call, (uint64_t)own->iov_base, bytes, size)
                   ?: pwrite(memory, bytes, size, (off_t)other->iov_base);
    ssize_t got = pread(memory, bytes, size, (off_t)other->iov_base);
    return got <= 0 ? got : call_write(call, (uint64_t)own->iov_base, bytes, (size_t)got) ?: got;
}

static int copy_all(struct call *call, int memory)
{
    AUTO_FREE struct vector *local = memory_new(sizeof *local);
    AUTO_FREE struct vector *remote = memory_new(sizeof *remote);
    AUTO_FREE char *bytes = memory_new(CHUNK);
    int result = read_vector(call, 1, local) ?: read_vector(call, 3, remote);
    for (struct iovec *own, *other; result >= 0 && result < MAX_TRANSFER &&
                                    (own = next_buffer(local)) && (other = next_buffer(remote));) {
        ssize_t done = copy_chunk(call, memory, own, other, bytes);
        if (done <= 0)
            return result ?: -EFAULT;
        advance(own, (size_t)done);
        advance(other, (size_t)done);
        result += (int)done;
    }
    return result;
}

int serve_process_memory(struct call *call)
{
    pid_t id = (pid_t)call->args[0];
    const struct sandbox_fs *fs = &call->broker->fs;
    if (call->args[5])
        return -EINVAL;
    if (process_is_agent(call->process) ||
        id == (fs->flat ? call->process->pid : call->process->inner_pid))
        return CALL_CONTINUE;
    pid_t target = sandbox_host_thread(call->deps->sandbox, id);
    struct caller *pinned = caller_open(target);
    int result = pinned ? process_access_check(fs, call->process, target) : -ESRCH;
    AUTO_FD int memory =
        result < 0 ? -1 : openat(pinned->folder, "mem", call_flags(call) | O_CLOEXEC);
    if (result == 0 && memory < 0)
        result = errno == EACCES ? -EPERM : -ESRCH;
    caller_unref(pinned);
    return result ?: copy_all(call, memory);
}

int serve_pidfd_getfd(struct call *call)
{
    if (process_is_agent(call->process))
        return CALL_CONTINUE;
    AUTO_FD int pidfd = process_take_fd(call->process, (int)call->args[0]);
    pid_t target = pidfd < 0 ? 0 : procfs_pid_of(pidfd);
    int result = target ? process_access_check(&call->broker->fs, call->process, target) : -EBADF;
    AUTO_FD int fd =
        result ?: result_of(pidfd_getfd(pidfd, (int)call->args[1], (unsigned)call->args[2]));
    return fd < 0 ? fd : install_fd(call, fd, O_CLOEXEC);
}
