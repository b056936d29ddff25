#include "supervisor/broker/calls/dash_restart.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/serve/broker_state.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

enum { RESTART_IF_ASKED = -512, RESTART_ALWAYS = -513 };

/* A tracer is a thread, and sees only its own tracees; each traced shell has one, which follows the
 * subshells too. */
struct dash_restart {
    atomic_int tracers;
};

struct trace_order {
    struct dash_restart *dash_restart;
    pid_t pid;
    sem_t seized;
};

enum { MAX_TRACERS = 256 };

struct dash_restart *dash_restart_new(void)
{
    return memory_new(sizeof(struct dash_restart));
}

#ifdef __x86_64__
enum { CAN_RESTART = true };

/* An open that is waiting on purpose, for a FIFO or a person, must stay interruptible; the signals
 * that do that are not SIGCHLD. */
static void make_restart(pid_t tracee)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tracee, 0, &registers) < 0 ||
        (long)registers.rax != RESTART_IF_ASKED || !call_shape_of((int)registers.orig_rax))
        return;
    registers.rax = (unsigned long)RESTART_ALWAYS;
    ptrace(PTRACE_SETREGS, tracee, 0, &registers);
}
#else
/* arm64 has settled on EINTR or a restart before a tracer sees the signal. */
enum { CAN_RESTART = false };

static void make_restart(pid_t tracee)
{
}
#endif

static void resume(pid_t tracee, int status)
{
    int event = status >> 16;
    int signal = WSTOPSIG(status);
    if (event == PTRACE_EVENT_EXEC) {
        ptrace(PTRACE_DETACH, tracee, 0, 0);
    } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
        ptrace(PTRACE_LISTEN, tracee, 0, 0);
    } else {
        if (!event && signal == SIGCHLD)
            make_restart(tracee);
        ptrace(PTRACE_CONT, tracee, 0, event ? 0 : signal);
    }
}

static void *trace(void *data)
{
    struct trace_order *offer = data;
    struct dash_restart *dash_restart = offer->dash_restart;
    /* This fails, harmlessly, where a debugger in the run came first. */
    ptrace(PTRACE_SEIZE, offer->pid, 0, PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC);
    sem_post(&offer->seized);
    int status;
    for (pid_t tracee; (tracee = waitpid(-1, &status, __WALL | __WNOTHREAD)) > 0;)
        if (WIFSTOPPED(status))
            resume(tracee, status);
    dash_restart->tracers--;
    return NULL;
}

static bool runs_dash(pid_t thread)
{
    AUTO_FREE char *link = string_format("/proc/%d/exe", thread);
    char program[PATH_MAX] = { 0 };
    return readlink(link, program, sizeof program - 1) > 0 &&
           text_equal(path_name(program), "dash");
}

void dash_restart_attach(struct dash_restart *dash_restart, struct call *call)
{
    if (!CAN_RESTART || !runs_dash(call->tid))
        return;
    struct trace_order offer = { .dash_restart = dash_restart, .pid = call->process->pid };
    sem_init(&offer.seized, 0, 0);
    if (++dash_restart->tracers > MAX_TRACERS || thread_spawn(trace, &offer) < 0) {
        dash_restart->tracers--;
        return;
    }
    while (sem_wait(&offer.seized) < 0)
        continue;
}
