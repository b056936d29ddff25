#include "supervisor/helpers/http/confine.h"

#include "share/base/cleanup.h"
#include "share/base/memory.h"

#include <linux/capability.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* Nothing here names a file, an address or a process. */
static const int allowed_calls[] = {
    SCMP_SYS(read),         SCMP_SYS(write),           SCMP_SYS(close),
    SCMP_SYS(recvfrom),     SCMP_SYS(recvmsg),         SCMP_SYS(shutdown),
    SCMP_SYS(epoll_ctl),    SCMP_SYS(epoll_wait),      SCMP_SYS(epoll_pwait),
    SCMP_SYS(poll),         SCMP_SYS(ppoll),           SCMP_SYS(brk),
    SCMP_SYS(munmap),       SCMP_SYS(mremap),          SCMP_SYS(madvise),
    SCMP_SYS(futex),        SCMP_SYS(getrandom),       SCMP_SYS(getpid),
    SCMP_SYS(time),         SCMP_SYS(gettimeofday),    SCMP_SYS(clock_gettime),
    SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall), SCMP_SYS(exit_group),
};

static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return syscall(SYS_capset, &header, none) < 0 ? -errno : 0;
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

static int allow_calls(scmp_filter_ctx filter)
{
    for (size_t i = 0; i < COUNT_OF(allowed_calls); i++) {
        int result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
        if (result < 0)
            return result;
    }
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                            SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0))
               ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(setsockopt), 2,
                                   SCMP_A1(SCMP_CMP_EQ, SOL_SOCKET, 0),
                                   SCMP_A2(SCMP_CMP_EQ, SO_LINGER, 0));
}

static int filter_calls(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return -ENOMEM;
    int result = allow_calls(filter) ?: seccomp_load(filter);
    seccomp_release(filter);
    return result;
}

int confine_helper(struct error *error)
{
    int result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : drop_capabilities();
    result = result ?: forbid_files() ?: filter_calls();
    return result < 0 ? error_errno(error, result, "cannot confine the HTTP helper") : 0;
}
