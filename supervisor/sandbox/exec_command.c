#include "share/base/io.h"
#include "share/base/privileges.h"
#include "supervisor/process/agent_layout.h"
#include "supervisor/sandbox/init.h"
#include "supervisor/sandbox/landlock.h"
#include "supervisor/sandbox/seccomp_filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { EXIT_REFUSED = 126, EXIT_NOT_FOUND = 127 };

static int take_streams(const struct plan *plan, int terminal, struct error *error)
{
    bool leads_session = getsid(0) == getpid();
    if ((!leads_session && setpgid(0, 0) < 0) ||
        (terminal >= 0 && tcsetpgrp(terminal, getpid()) < 0))
        return error_errno(error, errno, "cannot give the command its process group");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && terminal >= 0; fd++)
        if (plan->terminal_streams[fd] && dup2(terminal, fd) < 0)
            return error_errno(error, errno, "cannot give the command its terminal");
    return 0;
}

/* Returns the notification descriptor. */
static int install_filter(const struct init_setup *setup, struct error *error)
{
    const struct plan *plan = setup->plan;
    const struct filter_options options = { .landlock = setup->landlock,
                                            .flat = plan->isolation == ISOLATION_FLAT,
                                            .walled = plan->walled,
                                            .trap_forks = plan->trap_forks,
                                            .has_agent = plan->has_agent,
                                            .joins = setup->joins || plan->has_startup,
                                            .has_sudo = plan->has_sudo,
                                            .has_host_agent = plan->agent_file,
                                            .command_code_start =
                                                plan->has_agent_layout ? COMMAND_CODE_START : 0 };
    AUTO_BUFFER struct buffer code = { 0 };
    int result = filter_build(&options, &code, error);
    if (result < 0)
        return result;
    struct sock_fprog program = { code.length / sizeof(struct sock_filter), (void *)code.data };

    /* WAIT_KILLABLE_RECV: a signal cannot restart a call that the broker has begun to do. */
    long listener = syscall(
        SYS_seccomp, SECCOMP_SET_MODE_FILTER,
        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);
    if (listener >= 0)
        return (int)listener;
    if (errno == EBUSY)
        return error_message(
            error, errno,
            "another supervisor already holds this process's one seccomp listener: "
            "start gatehouse outside it ('gatehouse doctor' says more)");
    return error_message(
        error, errno, "cannot install the seccomp filter (%s): gatehouse needs Linux 5.19 or later",
        strerror(errno));
}

static int confine(const struct init_setup *setup, int ruleset, struct error *error)
{
    /* The kernel writes a core file without the broker, and may hand it to a host's service. */
    const struct rlimit no_core = { 0, 0 };
    if (privileges_drop_capabilities() < 0 || setrlimit(RLIMIT_CORE, &no_core) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot confine the command");
    int result = landlock_enter(ruleset, error);
    if (result < 0)
        return result;
    /* The broker must be able to read the arguments of the exec. See process_access.c. */
    if (setup->joins)
        prctl(PR_SET_DUMPABLE, 1);
    AUTO_FD int listener = install_filter(setup, error);
    if (listener < 0)
        return listener;
    init_report(setup, REPORT_LISTENER, 0, listener);
    return 0;
}

void exec_command(const struct init_setup *setup, int ruleset, int terminal)
{
    const struct plan *plan = setup->plan;
    struct error error;
    int result = take_streams(plan, terminal, &error);
    if (result == 0 && chdir(plan->cwd) < 0)
        result = error_errno(&error, errno, "cannot enter %s", plan->cwd);
    if (result == 0)
        result = confine(setup, ruleset, &error);
    if (result < 0)
        init_fail(setup, result, &error);
    /* `setup` lines can make the wait long, so Ctrl-C must end it. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    char released;
    if (TEMP_FAILURE_RETRY(read(setup->reports, &released, 1)) != 1)
        _exit(EXIT_FAILURE);

    environ = plan->environment.items;
    execvp(plan->program && !setup->joins ? plan->program : plan->argv.items[0], plan->argv.items);
    int cause = errno;
    notice_print("cannot run %s: %s", plan->argv.items[0],
                 cause == ENOENT ? "command not found" : strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_REFUSED);
}
