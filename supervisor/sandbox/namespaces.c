#include "supervisor/sandbox/namespaces.h"

#include "share/base/io.h"
#include "share/base/memory.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

pid_t namespaces_fork(bool isolated, int *pidfd)
{
    unsigned long flags = SIGCHLD | CLONE_PIDFD;
    if (isolated)
        flags |= CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC;
    long child = syscall(SYS_clone, flags, NULL, pidfd, NULL, NULL);
    return child < 0 ? -errno : (pid_t)child;
}

static int write_setting(pid_t child, const char *name, const char *text)
{
    AUTO_FREE char *path = string_format("/proc/%d/%s", child, name);
    return io_write_file(AT_FDCWD, path, text, strlen(text), 0);
}

static int write_map(pid_t child, const char *name, unsigned id, bool only_own)
{
    /* Root may map every id, so that files show their real owners. The filter keeps the run from
     * taking any of them. */
    if (!only_own && geteuid() == 0 && write_setting(child, name, "0 0 4294967295") == 0)
        return 0;
    AUTO_FREE char *line = string_format("%u %u 1", id, id);
    return write_setting(child, name, line);
}

int namespaces_map_ids(pid_t child, bool only_own, struct error *error)
{
    int result = write_setting(child, "setgroups", "deny");
    if (result == 0)
        result = write_map(child, "uid_map", geteuid(), only_own);
    if (result == 0)
        result = write_map(child, "gid_map", getegid(), only_own);
    return result < 0 ? error_errno(error, result, "cannot map ids in the user namespace") : 0;
}
