/* Calls that name another process or make one. All that matters is in registers, so the kernel can
 * be left to do them. */
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/calls/pretended_ids.h"
#include "supervisor/broker/resolve/process_access.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/limit/limits.h"
#include "supervisor/process/proc_scan.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/sandbox.h"
#include "supervisor/sandbox/syscalls.h"

#include <sys/ptrace.h>

enum { RELEASE_POLL_US = 100 };

static int only_within_run(const struct call *call, pid_t target)
{
    const struct sandbox_fs *fs = &call->broker->fs;
    if (!fs->flat)
        return target == 1 ? -EPERM : CALL_CONTINUE;
    if (target <= 0 || procfs_descends(target, fs->sandbox->init))
        return CALL_CONTINUE;
    return getpgid(target) < 0 ? -ESRCH : -EPERM;
}

int serve_other_process(struct call *call)
{
    return only_within_run(call, (pid_t)call->args[0]);
}

/* The limits that hold a process's role and pretended ids are not the run's to set. */
int serve_setrlimit(struct call *call)
{
    const struct plan *plan = call->broker->fs.plan;
    uint32_t resource = (uint32_t)call->args[0];
    if (plan->has_sudo && resource == IDS_RESOURCE)
        return 0;
    return plan->has_agent && resource == ROLE_RESOURCE ? -EPERM : CALL_CONTINUE;
}

int serve_prlimit(struct call *call)
{
    if (call->broker->fs.plan->has_agent && (uint32_t)call->args[1] == ROLE_RESOURCE &&
        call->args[2])
        return -EPERM;
    if (call->broker->fs.plan->has_sudo && (uint32_t)call->args[1] == IDS_RESOURCE && call->args[2])
        return call->args[3] ? -EPERM : 0;
    return serve_other_process(call);
}

int serve_priority(struct call *call)
{
    if ((int)call->args[0] != call_flags(call))
        return -EPERM;
    return only_within_run(call, (pid_t)call->args[1]);
}

static bool has_member_of(const struct call *call, pid_t group)
{
    AUTO_PROC_SCAN struct proc_scan scan = { 0 };
    proc_scan_descendants(call->broker->fs.sandbox->init, &scan);
    for (size_t i = 0; i < scan.count; i++)
        if (getpgid(scan.items[i].pid) == group)
            return true;
    return false;
}

/* A process group lies within one session, and no session of the run holds another's process. */
int serve_kill(struct call *call)
{
    pid_t target = (pid_t)call->args[0];
    if (target == -1 || target == INT_MIN)
        return -EPERM;
    int result = only_within_run(call, target < 0 ? -target : target);
    /* A group outlives its leader. */
    return result == -ESRCH && target < 0 && has_member_of(call, -target) ? CALL_CONTINUE : result;
}

/* Another thread could swap the descriptor after any check. Its users fall back to kill. */
int serve_pidfd_signal(struct call *call)
{
    return -ENOSYS;
}

/* A first thread that has ended before the others never stops again. */
static int await_release(struct call *call, pid_t target)
{
    int result = call_block_begin(call);
    if (result < 0)
        return result;
    struct thread_status status;
    while (!call->interruption && tracer_is_releasing(call->deps->tracer, target) &&
           procfs_status(target, &status) == 0 && status.state != 'Z')
        usleep(RELEASE_POLL_US);
    result = call_block_end(call);
    call->ended_by = ENDING_SIGNALS;
    return result < 0 ? result : CALL_CONTINUE;
}

/* The tracer makes way for a debugger. Landlock decides whether that may have the thread. */
int serve_ptrace(struct call *call)
{
    struct tracer *tracer = call->deps->tracer;
    /* The caller is released as it leaves this call, and then makes it again. */
    if (call->args[0] == PTRACE_TRACEME)
        return tracer_release(tracer, call->tid, NULL) ? CALL_RESTART : CALL_CONTINUE;
    pid_t target = sandbox_host_thread(call->deps->sandbox, (pid_t)call->args[1]);
    const struct sandbox_fs *fs = &call->broker->fs;
    bool attaches = call->args[0] != PTRACE_DETACH;
    int result =
        attaches && fs->plan->has_agent ? process_access_check(fs, call->process, target) : 0;
    if (result < 0 || target <= 0)
        return result ?: CALL_CONTINUE;
    if (!attaches)
        tracer_take_back(tracer, target);
    else if (tgkill(call->process->pid, target, 0) < 0 &&
             tracer_release(tracer, target, call->process))
        return await_release(call, target);
    return CALL_CONTINUE;
}

int serve_fork(struct call *call)
{
    int result = limits_admit_process(call->deps->limits, call->tid);
    return result < 0 ? result : CALL_CONTINUE;
}

int serve_clone(struct call *call)
{
    if (clone_shares_umask_unusually(call->args[0]))
        processes_stop_keeping_umasks(call->deps->processes);
    return serve_fork(call);
}

int serve_umask(struct call *call)
{
    call->process->umask = (mode_t)call->args[0] & ACCESSPERMS;
    return CALL_CONTINUE;
}
