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

enum { GRACE_MS = 2000, GIVE_UP_MS = 5000, POLL_MS = 20, CANNOT_RUN = 126, SIGNALLED = 128 };

struct reaper {
    int signals;
    pid_t command;
    int status; /* -1 while the command runs */
};

static void exec_program(const char *program, char *const *argv)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (fchdir(REAPER_CWD_FD) == 0 && close_range(REAPER_CALLER_FD, ~0U, 0) == 0)
        execv(program, argv);
    notice_print("cannot run %s: %s", program, strerror(errno));
    _exit(CANNOT_RUN);
}

/* Returns whether any child is left. */
static bool reap(struct reaper *reaper)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        if (pid == reaper->command)
            reaper->status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
    return pid == 0;
}

/* Returns false once the caller or the supervisor is gone. */
static bool wait_for_event(const struct reaper *reaper, int caller, int timeout_ms)
{
    struct pollfd watched[] = { { reaper->signals, POLLIN, 0 }, { caller, 0, 0 } };
    struct signalfd_siginfo signal = { .ssi_signo = SIGCHLD };
    poll(watched, 2, timeout_ms);
    if (watched[0].revents && read(reaper->signals, &signal, sizeof signal) < 0)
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
static void end_descendants(struct reaper *reaper)
{
    int64_t started_ms = clock_steady_ms();
    signal_descendants(SIGTERM);
    while (reap(reaper) && clock_steady_ms() - started_ms < GIVE_UP_MS) {
        if (clock_steady_ms() - started_ms >= GRACE_MS)
            signal_descendants(SIGKILL);
        wait_for_event(reaper, -1, POLL_MS);
    }
}

int reaper_run(const char *program, char *const *argv)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    sigprocmask(SIG_SETMASK, &wanted, NULL);
    struct reaper reaper = { .signals = signalfd(-1, &wanted, SFD_CLOEXEC), .status = -1 };
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (reaper.signals >= 0 && !wait_for_event(&reaper, REAPER_CALLER_FD, 0))
        return SIGNALLED + SIGTERM;
    reaper.command = reaper.signals < 0 ? -1 : fork();
    if (reaper.command < 0) {
        notice_print("cannot run %s: %s", program, strerror(errno));
        return CANNOT_RUN;
    }
    if (reaper.command == 0)
        exec_program(program, argv);
    while (reaper.status < 0 && wait_for_event(&reaper, REAPER_CALLER_FD, -1))
        reap(&reaper);
    end_descendants(&reaper);
    return reaper.status < 0 ? SIGNALLED + SIGKILL : reaper.status;
}
