#include "supervisor/lockdown.h"

#include "share/base/buffer.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/confine.h"
#include "supervisor/sandbox/syscalls.h"

#include <sched.h>

static const struct allowed_call extra_calls[] = {
    { .number = SCMP_SYS(ioctl) },
    { .number = SCMP_SYS(fcntl) },
    { .number = SCMP_SYS(prctl) },
    { .number = SCMP_SYS(socket) },
    { .number = SCMP_SYS(socketpair) },
    { .number = SCMP_SYS(getsockopt) },
    { .number = SCMP_SYS(setsockopt) },
    { SCMP_SYS(clone), 1, { ARGUMENT_LACKS(0, CLONE_NEWUSER) } },
    /* Each broker thread has a umask and a directory of its own. */
    { SCMP_SYS(unshare), 1, { ARGUMENT_IS(0, CLONE_FS) } },
    /* To bind a Unix socket within the run's mounts. */
    { SCMP_SYS(setns), 1, { ARGUMENT_IS(1, CLONE_NEWUSER | CLONE_NEWNS) } },
    /* A newer libuv has set up its io_uring by now, and has no fallback after that. */
    { .number = SCMP_SYS(io_uring_enter) },
};

static bool is_needed(enum treatment treatment, const char *name)
{
    bool for_runs_only = treatment == TREAT_NOT_FLAT || treatment == TREAT_SECCOMP;
    return treatment != TREAT_REFUSE && treatment != TREAT_CLONE && !for_runs_only &&
           !text_starts(name, "execve");
}

/* The list starts from what a run may call, since the host's name services, which getaddrinfo loads
 * into this process, are ordinary programs too. */
int lockdown_supervisor(struct error *error)
{
    AUTO_BUFFER struct buffer calls = { 0 };
    buffer_add(&calls, extra_calls, sizeof extra_calls);
    for (const struct syscall_group *group = syscall_groups; group->names; group++) {
        AUTO_FREE char *names = string_copy(group->names);
        for (char *rest = names, *name; (name = strsep(&rest, " "));) {
            struct allowed_call call = { .number = seccomp_syscall_resolve_name(name) };
            if (is_needed(group->treatment, name))
                buffer_add(&calls, &call, sizeof call);
        }
    }
    int result = confine_to_calls((const void *)calls.data,
                                  calls.length / sizeof(struct allowed_call), ENOSYS);
    return result < 0 ? error_errno(error, result, "cannot confine the supervisor") : 0;
}
