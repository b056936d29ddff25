#include "share/base/io.h"
#include "supervisor/sandbox/filter.h"
#include "supervisor/sandbox/init.h"
#include "supervisor/sandbox/landlock.h"
#include "supervisor/sandbox/namespaces.h"

#include <linux/filter.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum { EXIT_REFUSED = 126, EXIT_NOT_FOUND = 127 };

static int take_streams(const struct plan *plan, int terminal, struct error *error)
{
    if (setpgid(0, 0) < 0 || (terminal >= 0 && tcsetpgrp(terminal, getpid()) < 0))
        return error_set(error, errno, "cannot give the command its process group");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && terminal >= 0; fd++)
        if (plan->terminal_streams[fd] && dup2(terminal, fd) < 0)
            return error_set(error, errno, "cannot give the command its terminal");
    return 0;
}

static int confine(const struct init_setup *setup, int ruleset, struct error *error)
{
    /* The kernel writes a core file without the broker, and may hand it to a host's service. */
    const struct rlimit no_core = { 0, 0 };
    if (capabilities_drop() < 0 || setrlimit(RLIMIT_CORE, &no_core) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_set(error, errno, "cannot confine the command");
    int result = landlock_enter(ruleset, error);
    if (result < 0)
        return result;
    AUTO_BUFFER struct buffer program = { 0 };
    size_t most = BPF_MAXINSNS * sizeof(struct sock_filter);
    ssize_t size = recv(setup->reports, buffer_room(&program, most), most, 0);
    if (size <= 0)
        return error_say(error, EPIPE, "the supervisor is gone");
    buffer_resize(&program, (size_t)size);
    AUTO_FD int listener = filter_install(&program, error);
    if (listener < 0)
        return listener;
    init_report(setup, REPORT_LISTENER, 0, listener);
    return 0;
}

void launch_command(const struct init_setup *setup, int ruleset, int terminal)
{
    const struct plan *plan = setup->plan;
    struct error error;
    int result = take_streams(plan, terminal, &error);
    if (result == 0 && chdir(plan->cwd) < 0)
        result = error_set(&error, errno, "cannot enter %s", plan->cwd);
    if (result == 0)
        result = confine(setup, ruleset, &error);
    if (result < 0)
        init_fail(setup, result, &error);
    char released;
    if (read(setup->reports, &released, 1) != 1)
        _exit(EXIT_FAILURE);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    environ = plan->environment.items;
    execvp(plan->argv.items[0], plan->argv.items);
    int cause = errno;
    notice_print("cannot run %s: %s", plan->argv.items[0],
                 cause == ENOENT ? "command not found" : strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_REFUSED);
}
