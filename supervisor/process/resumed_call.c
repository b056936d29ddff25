#include "supervisor/process/resumed_call.h"

#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/base/units.h"
#include "supervisor/process/procfs.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

enum { MEMORY_MAJOR = 1, NO_TIMEOUT = -1 };

enum timeout_kind { TIMEOUT_NONE, TIMEOUT_MS, TIMEOUT_TIMESPEC, TIMEOUT_RECEIVE, TIMEOUT_SEND };

/* Where a call that transfers all it is given, unless interrupted, has its bytes. */
enum bytes_kind { BYTES_NONE, BYTES_BUFFER, BYTES_VECTOR, BYTES_MESSAGE };

/* signal(7) lists the calls that never restart. Arguments count from 0. */
static const struct interruptible {
    long number;
    enum timeout_kind timeout;
    unsigned timeout_arg;
    int timed_out; /* its result then */
    enum bytes_kind bytes;
    unsigned bytes_arg;
} interruptibles[] = {
#ifdef SYS_epoll_wait
    { SYS_epoll_wait, TIMEOUT_MS, .timeout_arg = 3 },
#endif
    { SYS_epoll_pwait, TIMEOUT_MS, .timeout_arg = 3 },
    { SYS_epoll_pwait2, TIMEOUT_TIMESPEC, .timeout_arg = 3 },
    { SYS_io_getevents, TIMEOUT_TIMESPEC, .timeout_arg = 4 },
    { SYS_rt_sigtimedwait, TIMEOUT_TIMESPEC, .timeout_arg = 2, .timed_out = -EAGAIN },
    { SYS_semtimedop, TIMEOUT_TIMESPEC, .timeout_arg = 3, .timed_out = -EAGAIN },
    { SYS_semop, .timeout = TIMEOUT_NONE },
    { SYS_accept, TIMEOUT_RECEIVE, .timed_out = -EAGAIN },
    { SYS_accept4, TIMEOUT_RECEIVE, .timed_out = -EAGAIN },
    { SYS_readv, TIMEOUT_RECEIVE, .timed_out = -EAGAIN },
    { SYS_recvmsg, TIMEOUT_RECEIVE, .timed_out = -EAGAIN },
    { SYS_recvmmsg, TIMEOUT_RECEIVE, .timed_out = -EAGAIN },
    { SYS_sendmmsg, TIMEOUT_SEND, .timed_out = -EAGAIN },
    { SYS_read, TIMEOUT_RECEIVE, .timed_out = -EAGAIN, BYTES_BUFFER, 1 },
    { SYS_recvfrom, TIMEOUT_RECEIVE, .timed_out = -EAGAIN, BYTES_BUFFER, 1 },
    { SYS_write, TIMEOUT_SEND, .timed_out = -EAGAIN, BYTES_BUFFER, 1 },
    { SYS_sendto, TIMEOUT_SEND, .timed_out = -EAGAIN, BYTES_BUFFER, 1 },
    { SYS_writev, TIMEOUT_SEND, .timed_out = -EAGAIN, BYTES_VECTOR, 1 },
    { SYS_sendmsg, TIMEOUT_SEND, .timed_out = -EAGAIN, BYTES_MESSAGE, 1 },
    { SYS_getrandom, .bytes = BYTES_BUFFER, .bytes_arg = 0 },
};

struct resumed_call {
    pid_t thread;
    const struct interruptible *kind;
    struct call_registers original; /* its result is -EINTR, or the bytes transferred so far */
    /* Nothing tells how long the call had waited, so its timeout counts from the first signal. It
     * may end late, and never early. */
    int64_t deadline_ms;
    bool entered;
};

static bool peek(pid_t thread, uint64_t address, void *bytes, size_t size)
{
    struct iovec local = { bytes, size };
    struct iovec remote = { (void *)address, size };
    return process_vm_readv(thread, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

/* SIGPIPE and SIGXFSZ come from the call itself, which has ended for good. */
static bool is_ignored(const struct thread_status *status, int signal)
{
    uint64_t by_default = signal_bit(SIGCHLD) | signal_bit(SIGWINCH) | signal_bit(SIGURG);
    uint64_t ignored = status->ignored | (by_default & ~status->caught);
    return (ignored & signal_bit(signal)) && signal != SIGPIPE && signal != SIGXFSZ;
}

/* Whether only an interruption explains a short count. fd is a copy of the call's descriptor. */
static bool transfers_all(const struct call_registers *call, int fd)
{
    struct stat info;
    int type = 0;
    if (call->number == SYS_getrandom || fstat(fd, &info) < 0)
        return call->number == SYS_getrandom;
    if (call->number == SYS_read)
        return S_ISCHR(info.st_mode) && major(info.st_rdev) == MEMORY_MAJOR;
    if (call->number == SYS_recvfrom && (call->args[3] & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL)
        return false;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type });
    return type == SOCK_STREAM || S_ISFIFO(info.st_mode) || S_ISCHR(info.st_mode);
}

static int64_t rounded_up_ms(int64_t seconds, int64_t nanoseconds)
{
    return seconds > INT32_MAX ? NO_TIMEOUT : seconds * 1000 + (nanoseconds + 999999) / 1000000;
}

static int64_t timeout_ms(const struct resumed_call *call, int fd)
{
    enum timeout_kind kind = call->kind->timeout;
    uint64_t argument = call->original.args[call->kind->timeout_arg];
    struct timespec given;
    struct timeval set = { 0 };
    if (kind == TIMEOUT_MS)
        return (int)argument;
    if (kind == TIMEOUT_TIMESPEC && peek(call->thread, argument, &given, sizeof given))
        return rounded_up_ms(given.tv_sec, given.tv_nsec % 1000000000);
    if (kind == TIMEOUT_RECEIVE || kind == TIMEOUT_SEND)
        getsockopt(fd, SOL_SOCKET, kind == TIMEOUT_SEND ? SO_SNDTIMEO : SO_RCVTIMEO, &set,
                   &(socklen_t){ sizeof set });
    return set.tv_sec || set.tv_usec ? rounded_up_ms(set.tv_sec, set.tv_usec * 1000) : NO_TIMEOUT;
}

/* The next bytes to transfer: the rest of the first buffer that is not done. */
static bool find_rest(const struct resumed_call *call, struct iovec *rest)
{
    const uint64_t *args = call->original.args + call->kind->bytes_arg;
    struct msghdr message = { .msg_iov = (void *)args[0], .msg_iovlen = args[1] };
    struct iovec buffers[UIO_MAXIOV];
    if (call->kind->bytes == BYTES_BUFFER) {
        buffers[0] = (struct iovec){ (void *)args[0], args[1] };
        message.msg_iovlen = 1;
    } else if ((call->kind->bytes == BYTES_MESSAGE &&
                !peek(call->thread, args[0], &message, sizeof message)) ||
               message.msg_iovlen > COUNT_OF(buffers) ||
               !peek(call->thread, (uint64_t)message.msg_iov, buffers,
                     message.msg_iovlen * sizeof *buffers)) {
        return false;
    }
    size_t done = (size_t)call->original.result;
    for (size_t i = 0; i < message.msg_iovlen; done -= buffers[i++].iov_len) {
        if (done < buffers[i].iov_len) {
            *rest = (struct iovec){ (void *)((uint64_t)buffers[i].iov_base + done),
                                    buffers[i].iov_len - done };
            return true;
        }
    }
    return false;
}

/* Has the thread make the call again, for the time or the bytes that are left. False if none are.
 */
static bool repeat(struct resumed_call *call)
{
    struct call_registers next = call->original;
    int64_t left_ms = call->deadline_ms - clock_steady_ms();
    if (left_ms <= 0) {
        if (call->original.result < 0)
            call->original.result = call->kind->timed_out;
        return false;
    }
    if (call->kind->timeout == TIMEOUT_MS && call->deadline_ms != INT64_MAX)
        next.args[call->kind->timeout_arg] = (uint64_t)(left_ms < INT32_MAX ? left_ms : INT32_MAX);
    if (call->original.result > 0) {
        struct iovec rest;
        if (!find_rest(call, &rest))
            return false;
        if (call->kind->bytes == BYTES_VECTOR)
            next.number = SYS_write;
        if (call->kind->bytes == BYTES_MESSAGE) {
            next.number = SYS_sendto;
            next.args[3] = call->original.args[2];
            next.args[4] = next.args[5] = 0;
        }
        next.args[call->kind->bytes_arg] = (uint64_t)rest.iov_base;
        next.args[call->kind->bytes_arg + 1] = rest.iov_len;
    }
    call_registers_repeat(call->thread, &next);
    return true;
}

static const struct interruptible *find_kind(long number)
{
    for (size_t i = 0; i < COUNT_OF(interruptibles); i++)
        if (interruptibles[i].number == number)
            return &interruptibles[i];
    return NULL;
}

uint64_t resumed_call_kind(long number)
{
    const struct interruptible *kind = find_kind(number);
    return kind ? UINT64_C(1) << (kind - interruptibles) : 0;
}

struct resumed_call *resumed_call_begin(pid_t thread, const struct call_registers *call, int signal)
{
    struct resumed_call resumed = { thread, find_kind(call->number), *call, INT64_MAX, false };
    if (!resumed.kind)
        return NULL;
    struct iovec rest;
    struct thread_status status;
    bool is_short = call->result > 0 && resumed.kind->bytes && find_rest(&resumed, &rest);
    if ((call->result != -EINTR && !is_short) || procfs_status(thread, &status) < 0 ||
        !is_ignored(&status, signal))
        return NULL;

    AUTO_FD int pidfd = pidfd_open(status.process, 0);
    bool has_fd = resumed.kind->timeout == TIMEOUT_RECEIVE || resumed.kind->timeout == TIMEOUT_SEND;
    AUTO_FD int fd = has_fd ? pidfd_getfd(pidfd, (int)call->args[0], 0) : -1;
    if (is_short && !transfers_all(call, fd))
        return NULL;
    int64_t timeout = timeout_ms(&resumed, fd);
    /* The clock is rounded down. */
    if (timeout >= 0)
        resumed.deadline_ms = clock_steady_ms() + timeout + 1;
    return repeat(&resumed) ? memory_copy(&resumed, sizeof resumed) : NULL;
}

void resumed_call_step(struct resumed_call **resumed)
{
    struct resumed_call *call = *resumed;
    struct call_registers now;
    call->entered = !call->entered;
    if (call->entered || !call_registers_get(call->thread, &now))
        return;
    bool goes_on = now.result == -EINTR || now.result == RESTART_IF_ASKED;
    if (call->original.result < 0 && !goes_on) {
        call->original.result = now.result;
    } else if (now.result > 0) {
        call->original.result += now.result;
        goes_on = true;
    }
    if (!goes_on || !repeat(call))
        resumed_call_cancel(resumed);
}

bool resumed_call_is_entered(const struct resumed_call *call)
{
    return call->entered;
}

void resumed_call_cancel(struct resumed_call **call)
{
    call_registers_set((*call)->thread, &(*call)->original);
    free(TAKE(*call));
}
