#include "supervisor/broker/broker.h"

#include "share/base/memory.h"
#include "supervisor/broker/calls/agent_exec.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/broker/calls/exec.h"
#include "supervisor/broker/calls/pretended_ids.h"
#include "supervisor/broker/calls/stand_in.h"
#include "supervisor/broker/calls/worktree_guard.h"
#include "supervisor/broker/serve/blocked_calls.h"
#include "supervisor/broker/serve/runner_folder.h"
#include "supervisor/broker/serve/setup_watch.h"
#include "supervisor/broker/stage/credentials.h"
#include "supervisor/broker/stage/own_files.h"
#include "supervisor/broker/stage/review.h"
#include "supervisor/broker/stage/secret_values.h"
#include "supervisor/broker/stage/staging.h"
#include "supervisor/sandbox/features.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

enum {
    MAX_THREADS = MAX_BLOCKED_CALLS + 64,
    /* A run that keeps changing a name under its own call does not keep a thread for ever. */
    MAX_TRIES = 1000,
};

static int serve(struct call *call)
{
    if (!call->process || !call->shape)
        return call->shape ? -EAGAIN : -ENOSYS;
    int result = CALL_AGAIN;
    for (int tries = 0; result == CALL_AGAIN && tries < MAX_TRIES; tries++) {
        result = call->process->needs_check ? exec_check(call) : 0;
        if (result == 0)
            result = staging_wait(call) ?: call->shape->serve(call);
        call_unlock_repositories(call);
    }
    return result == CALL_AGAIN ? -EBUSY : result == CALL_DONE ? 0 : result;
}

static void trace_caller(const struct call *call, int number)
{
    struct tracer *tracer = call->deps->tracer;
    /* A thread that has just been released for PTRACE_TRACEME comes back with that call. If the
     * caller has died, its id may have gone to a process outside the run. */
    if (number != SYS_ptrace && tracer_note_call(tracer, call->tid) && !call_is_valid(call))
        tracer_release(tracer, call->tid, NULL);
}

static void handle(struct call_source *source, const struct seccomp_notif *notice,
                   struct pool_slot *slot)
{
    struct broker *broker = source->broker;
    struct caller *caller = processes_find_caller(broker->deps.processes, (pid_t)notice->pid);
    struct call call = { .broker = broker,
                         .source = source,
                         .slot = slot,
                         .deps = &broker->deps,
                         .caller = caller,
                         .process = caller ? caller->process : NULL,
                         .tid = (pid_t)notice->pid,
                         .id = notice->id,
                         .shape = call_shape_of(notice->data.nr) };
    for (size_t i = 0; i < COUNT_OF(call.args); i++)
        call.args[i] = notice->data.args[i];
    if (caller)
        trace_caller(&call, notice->data.nr);
    call_reply(&call, serve(&call));
    call_drop_approvals(&call);
    caller_unref(caller);
}

static bool receive(struct call_source *source, struct seccomp_notif *notice)
{
    for (;;) {
        struct pollfd listener = { source->listener, POLLIN, 0 };
        *notice = (struct seccomp_notif){ 0 };
        if (source->joined && (poll(&listener, 1, -1) <= 0 || !(listener.revents & POLLIN))) {
            if (listener.revents & POLLHUP)
                return false;
            continue;
        }
        if (ioctl(source->listener, SECCOMP_IOCTL_NOTIF_RECV, notice) == 0)
            return true;
        if (errno != EINTR && poll(&listener, 1, 0) > 0 && (listener.revents & POLLHUP))
            return false;
    }
}

/* On older kernels a thread waits in the ioctl even after the filter's last process has gone. The
 * threads of a joined command must end with it, so they poll first, and one at a time. */
static bool receive_in_turn(struct call_source *source, struct seccomp_notif *notice)
{
    if (!source->joined)
        return receive(source, notice);
    pthread_mutex_lock(&source->receiving);
    bool received = receive(source, notice);
    pthread_mutex_unlock(&source->receiving);
    return received;
}

static void *work(void *data)
{
    struct call_source *source = data;
    /* Each thread takes on its caller's umask and directory. */
    if (unshare(CLONE_FS) < 0) {
        notices_stop_run(source->broker->deps.notices,
                         "a broker thread cannot have a umask of its own");
        return NULL;
    }
    blocked_calls_accept_interruptions();
    /* Each call wakes every receiver, and its caller is about to free a core for one. The others
     * must not push the run's busy processes off theirs. SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP is no
     * cure: it draws those processes onto one core, and a parallel build takes a fifth longer. */
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
    struct seccomp_notif notice;
    struct pool_slot slot;
    while (receive_in_turn(source, &notice)) {
        thread_pool_call_begins(source->pool, &slot, (pid_t)notice.pid);
        handle(source, &notice, &slot);
        if (!thread_pool_call_ends(source->pool, &slot))
            break;
    }
    return NULL;
}

static void free_source(void *data)
{
    AUTO_FREE struct call_source *source = data;
    if (source->joined)
        close(source->listener);
}

static int listen_to(struct broker *broker, int listener, bool joined, struct error *error)
{
    struct call_source *source = memory_new(sizeof *source);
    *source = (struct call_source){ broker, listener, NULL, joined, PTHREAD_MUTEX_INITIALIZER };
    int result = thread_pool_start(&source->pool, MAX_THREADS, work, free_source, source);
    return result < 0 ? error_errno(error, result, "cannot start the broker") : 0;
}

int broker_join(struct broker *broker, int listener, int terminal, struct error *error)
{
    sandbox_fs_note_terminal(&broker->fs, terminal);
    return listen_to(broker, listener, true, error);
}

static bool is_trapped(const struct call_registers *call, void *data)
{
    const struct broker *broker = data;
    return call_is_trapped((int)call->number, call->args, broker->fs.plan->walled);
}

int broker_start(const struct broker_deps *deps, struct broker **started, struct error *error)
{
    struct broker *broker = *started = memory_new(sizeof *broker);
    broker->deps = *deps;
    broker->names = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    broker->handing_over = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    broker->adds_and_replies_at_once = features_can_add_fd_with_reply();
    broker->blocked_calls = blocked_calls_new();
    broker->staging = staging_new(broker);
    broker->reviewer = reviewer_new();
    broker->credentials = credentials_new();
    broker->secret_values = secret_values_new();
    broker->own_files = own_files_new();
    broker->stand_ins = stand_ins_new();
    broker->runner_folder = runner_folder_new();
    broker->worktree = deps->own_branch ? worktree_guard_new(deps->own_branch) : NULL;
    broker->ids = deps->sandbox->plan->has_sudo ? pretended_ids_new() : NULL;
    pthread_mutex_init(&broker->repositories, NULL);
    pthread_mutex_init(&broker->placeholder_lock, NULL);
    pthread_mutex_init(&broker->expected_lock, NULL);
    broker->setup_watch = setup_watch_new();
    int result = sandbox_fs_open(&broker->fs, deps->sandbox, error);
    const struct tracer_deps for_tracer = { deps->processes, is_trapped, agent_exec_finish,
                                            broker };
    if (result == 0 && (result = tracer_start(deps->tracer, &for_tracer)) < 0)
        error_errno(error, result, "cannot start the tracer");
    return result ?: listen_to(broker, deps->sandbox->listener, false, error);
}

static void finish_own_files(void *data)
{
    worktree_guard_finish(data);
    own_files_finish(data);
}

void broker_finish(struct broker *broker, void (*done)(void *data), void *data)
{
    broker->finished = done;
    broker->finished_data = data;
    staging_finish(broker->staging, finish_own_files, broker);
}
