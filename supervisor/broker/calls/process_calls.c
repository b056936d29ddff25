/* Calls that name another process or make one. All that matters is in registers, so the kernel can
 * be left to do them. */
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/limit/limits.h"
#include "supervisor/process/proc_scan.h"
#include "supervisor/process/procfs.h"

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

int serve_fork(struct call *call)
{
    int result = limits_admit_process(call->deps->limits, call->tid);
    return result < 0 ? result : CALL_CONTINUE;
}
