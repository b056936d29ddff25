#include "supervisor/outside/reaper.h"

#include "share/base/error.h"
#include "share/base/units.h"
#include "supervisor/process/proc_scan.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { GRACE_MS = 2000, GIVE_UP_MS = 5000, GLANCE_MS = 20, CANNOT_RUN = 126, SIGNALLED = 128 };

struct keeper {
    int signals;
    pid_t command;
    int status; /* -1 while the command runs */
};

static void become_command(const char *program, char *const *argv)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (fchdir(KEEPER_CWD_FD) == 0 && close_range(KEEPER_CALLER_FD, ~0U, 0) == 0)
        execv(program, argv);
    notice_print("cannot run %s: %s", program, strerror(errno));
    _exit(CANNOT_RUN);
}

/* Returns whether any child is left. */
static bool reap(struct keeper *keeper)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        if (pid == keeper->command)
            keeper->status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
    return pid == 0;
}

/* Returns false once the caller or the supervisor is gone. */
static bool wait_for_news(const struct keeper *keeper, int caller, int timeout_ms)
{
    struct pollfd watched[] = { { keeper->signals, POLLIN, 0 }, { caller, 0, 0 } };
    struct signalfd_siginfo signal = { .ssi_signo = SIGCHLD };
    poll(watched, 2, timeout_ms);
    if (watched[0].revents && read(keeper->signals, &signal, sizeof signal) < 0)
        return false;
    return !watched[1].revents && signal.ssi_signo == SIGCHLD;
}

static void signal_descendants(int signal)
{
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(getpid(), &scan);
    for (size_t i = 0; i < scan.count; i++)
        proc_scan_signal(&scan.items[i], signal);
}

/* SIGTERM comes first so that a client such as docker's can pass it on. */
static void end_descendants(struct keeper *keeper)
{
    int64_t started_ms = clock_steady_ms();
    signal_descendants(SIGTERM);
    while (reap(keeper) && clock_steady_ms() - started_ms < GIVE_UP_MS) {
        if (clock_steady_ms() - started_ms >= GRACE_MS)
            signal_descendants(SIGKILL);
        wait_for_news(keeper, -1, GLANCE_MS);
    }
}

int keeper_run(const char *program, char *const *argv)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    sigprocmask(SIG_SETMASK, &wanted, NULL);
    struct keeper keeper = { .signals = signalfd(-1, &wanted, SFD_CLOEXEC), .status = -1 };
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (keeper.signals >= 0 && !wait_for_news(&keeper, KEEPER_CALLER_FD, 0))
        return SIGNALLED + SIGTERM;
    keeper.command = keeper.signals < 0 ? -1 : fork();
    if (keeper.command < 0) {
        notice_print("cannot run %s: %s", program, strerror(errno));
        return CANNOT_RUN;
    }
    if (keeper.command == 0)
        become_command(program, argv);
    while (keeper.status < 0 && wait_for_news(&keeper, KEEPER_CALLER_FD, -1))
        reap(&keeper);
    end_descendants(&keeper);
    return keeper.status < 0 ? SIGNALLED + SIGKILL : keeper.status;
}
