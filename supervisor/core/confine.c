#include "supervisor/core/confine.h"

#include "share/base/buffer.h"
#include "share/base/memory.h"
#include "share/base/privileges.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static const struct allowed_call common_helper_calls[] = {
    { .number = SCMP_SYS(read) },
    { .number = SCMP_SYS(write) },
    { .number = SCMP_SYS(close) },
    { .number = SCMP_SYS(recvfrom) },
    { .number = SCMP_SYS(recvmsg) },
    { .number = SCMP_SYS(shutdown) },

    /* With MSG_FASTOPEN these would connect a socket to any address. */
    { SCMP_SYS(sendto), 1, { ARGUMENT_LACKS(3, MSG_FASTOPEN) } },
    { SCMP_SYS(sendmsg), 1, { ARGUMENT_LACKS(2, MSG_FASTOPEN) } },

    /* libuv's loop. It is made under the filter, and so does without io_uring. */
    { .number = SCMP_SYS(epoll_create1) },
    { .number = SCMP_SYS(epoll_ctl) },
    { .number = SCMP_SYS(epoll_wait) },
    { .number = SCMP_SYS(epoll_pwait) },
    { .number = SCMP_SYS(eventfd2) },
    { .number = SCMP_SYS(pipe2) },
    { .number = SCMP_SYS(poll) },
    { .number = SCMP_SYS(ppoll) },
    { SCMP_SYS(ioctl), 1, { ARGUMENT_IS(1, FIONBIO) } },

    { SCMP_SYS(mmap), 1, { ARGUMENT_LACKS(2, PROT_EXEC) } },
    { .number = SCMP_SYS(brk) },
    { .number = SCMP_SYS(munmap) },
    { .number = SCMP_SYS(mremap) },
    { .number = SCMP_SYS(madvise) },
    { .number = SCMP_SYS(futex) },
    { .number = SCMP_SYS(getrandom) },
    { .number = SCMP_SYS(getpid) },
    { .number = SCMP_SYS(time) },
    { .number = SCMP_SYS(gettimeofday) },
    { .number = SCMP_SYS(clock_gettime) },
    { .number = SCMP_SYS(clock_getres) },
    { .number = SCMP_SYS(rt_sigreturn) },
    { .number = SCMP_SYS(restart_syscall) },
    { .number = SCMP_SYS(exit_group) },
};

static int load_filter(const struct allowed_call *calls, size_t count, int errno_if_denied)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(errno_if_denied));
    /* The kernel takes less time over a tree of the calls than over a list. */
    int result = filter ? seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2) : -ENOMEM;
    for (size_t i = 0; i < count && result == 0; i++)
        result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, calls[i].number,
                                        calls[i].condition_count, calls[i].conditions);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result;
}

static int forbid_new_privileges(void)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : 0;
}

int confine_to_calls(const struct allowed_call *calls, size_t count, int errno_if_denied)
{
    return forbid_new_privileges() ?: privileges_drop_capabilities() ?: load_filter(calls, count, errno_if_denied);
}

/* Handles every right of Landlock's first version, and grants none. */
static int forbid_files(void)
{
    const struct landlock_ruleset_attr rights = {
        .handled_access_fs = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
    };
    AUTO_FD int ruleset = (int)syscall(SYS_landlock_create_ruleset, &rights, sizeof rights, 0);
    return ruleset < 0 || syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? -errno : 0;
}

static int confine_to_helper_calls(const struct allowed_call *extra, size_t count)
{
    AUTO_BUFFER struct buffer calls = { 0 };
    buffer_add(&calls, common_helper_calls, sizeof common_helper_calls);
    if (count)
        buffer_add(&calls, extra, count * sizeof *extra);
    return confine_to_calls((const void *)calls.data, calls.length / sizeof *extra, EPERM);
}

int confine_helper(const struct allowed_call *extra, size_t count, struct error *error)
{
    int result = forbid_new_privileges() ?: forbid_files() ?: confine_to_helper_calls(extra, count);
    return result < 0 ? error_errno(error, result, "cannot confine a helper") : 0;
}

int confine_reader(struct error *error)
{
    static const struct allowed_call calls[] = {
        { SCMP_SYS(openat), 1, { ARGUMENT_LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC) } },
        { .number = SCMP_SYS(getdents64) },
        { .number = SCMP_SYS(lseek) },
        { .number = SCMP_SYS(geteuid) },
        { .number = SCMP_SYS(stat) },
        { .number = SCMP_SYS(lstat) },
        { .number = SCMP_SYS(fstat) },
        { .number = SCMP_SYS(newfstatat) },
        { .number = SCMP_SYS(statx) },
        { .number = SCMP_SYS(readlink) },
        { .number = SCMP_SYS(readlinkat) },
        { .number = SCMP_SYS(access) },
        { .number = SCMP_SYS(faccessat) },
        { .number = SCMP_SYS(faccessat2) },
    };
    int result = confine_to_helper_calls(calls, COUNT_OF(calls));
    return result < 0 ? error_errno(error, result, "cannot confine a helper") : 0;
}
