#include "supervisor/sandbox/features.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/sandbox/namespaces.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

int features_landlock(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    const char *text = getenv("GATEHOUSE_LANDLOCK_MAX");
    int64_t cap;
    if (text && number_parse(text, 0, INT_MAX, &cap) && cap < version)
        return (int)cap;
    return version < 0 ? 0 : (int)version;
}

int features_try_namespaces(struct error *error)
{
    AUTO_FD int child_fd = -1;
    pid_t child = namespaces_fork(true, &child_fd);
    if (child < 0)
        return error_errno(error, child, "cannot make a user namespace");
    if (child == 0)
        _exit(mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
                      mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0
                  ? errno
                  : 0);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_errno(error, errno, "cannot try a user namespace");
    if (status)
        return error_errno(error, WIFEXITED(status) ? WEXITSTATUS(status) : EPERM,
                           "cannot mount in a user namespace");
    return 0;
}

/* At 2 Yama wants CAP_SYS_PTRACE. The supervisor has no capability on the host, but has them all in
 * a user namespace that it made. */
int features_check_yama(enum isolation isolation, struct error *error)
{
    AUTO_BUFFER struct buffer text = { 0 };
    io_read_file(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", 16, &text);
    char scope = *buffer_text(&text);
    if (scope == '3' || (scope == '2' && isolation == ISOLATION_FLAT))
        return error_message(
            error, EPERM,
            "kernel.yama.ptrace_scope is %c, so gatehouse cannot read the calls of "
            "a run%s; 'gatehouse doctor' says how to change that",
            scope, scope == '2' ? " in flat isolation" : "");
    return 0;
}

/* The version cannot tell whether an older kernel has been given a fix. */
static bool kernel_is_at_least(const char *version)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, version) >= 0;
}

bool features_may_repeat_calls(void)
{
    return !kernel_is_at_least("6.18");
}

bool features_can_add_fd_with_reply(void)
{
    return kernel_is_at_least("7.3");
}

void features_describe_gaps(enum isolation isolation, int landlock, struct string_list *lines)
{
    static const struct {
        bool flat_only;
        int fixed_in;
        const char *text;
    } gaps[] = {
        { true, INT_MAX, "The run sees which processes and temporary files exist on the host." },
        { true, INT_MAX, "The run's servers listen on the host's loopback, for any local user." },
        { true, INT_MAX, "System V IPC, message queues and UDP do not work in the run." },
        { true, INT_MAX, "Programs that may be run but not read do not start." },
        { true, INT_MAX,
          "If both the supervisor and its init are killed at once, the run's processes live on, "
          "unable to open a file or connect." },
        { true, LANDLOCK_WITH_SCOPES,
          "The run can have SIGIO or another signal sent to your other processes (F_SETOWN)." },
        { false, LANDLOCK_WITH_UNIX, "Unix datagram sockets do not work in the run." },
        { false, LANDLOCK_WITH_TCP, "The filter alone stops TCP, with no Landlock behind it." },
        { false, LANDLOCK_WITH_TRUNCATE,
          "The filter alone stops truncation, with no Landlock behind it." },
    };
    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        if ((!gaps[i].flat_only || isolation == ISOLATION_FLAT) && landlock < gaps[i].fixed_in)
            string_list_add(lines, gaps[i].text);
}
