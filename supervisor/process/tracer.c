#include "supervisor/process/tracer.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "supervisor/process/process_table.h"
#include "supervisor/process/procfs.h"
#include "supervisor/process/resumed_call.h"

#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define WAKE_SIGNAL SIGRTMIN

enum {
    FOLLOW_CHILDREN = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE,
    OPTIONS = PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL | FOLLOW_CHILDREN,
    SYSCALL_STOP = SIGTRAP | 0x80,
    WAKE_AGAIN_NS = 1000000,
};

/* Only the tracer's thread makes and frees these. */
struct tracee {
    pid_t thread;
    atomic_ullong may_interrupt; /* signals that may fail its present call */
    atomic_bool releasing;
    atomic_int stopped_process; /* its process's id while it is in a group stop, else 0 */

    /* Only the tracer's thread uses the rest. */
    struct resumed_call *resumed;
    struct call_registers *restarting; /* for call_registers_finish_restart */
    uint64_t not_resumed;              /* kinds of call; see note_handler */
};

/* The kernel takes ptrace requests from the tracing thread alone. */
enum order_kind { ORDER_SEIZE, ORDER_INTERRUPT, ORDER_RELEASE, ORDER_CATCH_UP };

struct tracer_order {
    struct tracer_order *next;
    enum order_kind kind;
    pid_t thread;
    int result;
    sem_t done;
};

struct tracee_event {
    pid_t thread;
    int stop; /* the signal, with the ptrace event in the second byte; 0 if the thread has ended */
};

struct tracer {
    const struct notices *notices;
    struct tracer_deps deps;
    pthread_t thread;
    atomic_bool off;
    atomic_bool has_seized;
    atomic_uint stopped_count;
    _Atomic(struct tracer_order *) orders;

    pthread_mutex_t lock;        /* for the tables; the tracer's thread reads tracees without it */
    struct hash_table tracees;   /* by thread */
    struct hash_table debuggers; /* by the thread that each has asked for */
};

static struct tracee *find(struct tracer *tracer, pid_t thread)
{
    return hash_table_get(&tracer->tracees, &thread, sizeof thread);
}

static struct tracee *find_or_add(struct tracer *tracer, pid_t thread)
{
    struct tracee *tracee = find(tracer, thread);
    if (tracee)
        return tracee;
    tracee = memory_new(sizeof *tracee);
    tracee->thread = thread;
    pthread_mutex_lock(&tracer->lock);
    hash_table_put(&tracer->tracees, &thread, sizeof thread, tracee);
    pthread_mutex_unlock(&tracer->lock);
    return tracee;
}

static void set_stopped(struct tracer *tracer, struct tracee *tracee, bool stopped)
{
    struct thread_status status = { 0 };
    if (stopped)
        procfs_status(tracee->thread, &status);
    tracer->stopped_count += (status.process != 0) - (tracee->stopped_process != 0);
    tracee->stopped_process = status.process;
}

static void forget(struct tracer *tracer, pid_t thread)
{
    pthread_mutex_lock(&tracer->lock);
    AUTO_FREE struct tracee *tracee = hash_table_remove(&tracer->tracees, &thread, sizeof thread);
    pthread_mutex_unlock(&tracer->lock);
    if (tracee) {
        set_stopped(tracer, tracee, false);
        free(tracee->resumed);
        free(tracee->restarting);
    }
}

static bool may_fail_call(struct tracee *tracee, int signal)
{
    struct thread_status status;
    if (!tracee->may_interrupt || procfs_status(tracee->thread, &status) < 0)
        return false;
    /* With no handler the call restarts in any case, unless a further signal decides otherwise. */
    if (!(status.caught & signal_bit(signal)))
        return true;
    /* The first handler fixes the result, for the signals that wait behind it too. */
    uint64_t waiting = (status.pending | status.shared_pending) & ~status.blocked & status.caught;
    if (!((waiting | signal_bit(signal)) & tracee->may_interrupt))
        return false;
    tracee->may_interrupt = 0;
    return true;
}

static bool is_caught(const struct tracee *tracee, int signal)
{
    struct thread_status status;
    return procfs_status(tracee->thread, &status) == 0 && (status.caught & signal_bit(signal));
}

/* Where calls are inferred, a handler's return could be taken for an interrupted call. So once a
 * handler has run in a call, the thread's calls of that kind are no longer resumed. The program has
 * to expect their interruption in any case. */
static void note_handler(struct tracee *tracee, int signal)
{
    struct call_registers call;
    uint64_t kind = call_registers_get(tracee->thread, &call) ? resumed_call_kind(call.number) : 0;
    if ((kind & ~tracee->not_resumed) && is_caught(tracee, signal))
        tracee->not_resumed |= kind;
}

static void on_signal(struct tracer *tracer, struct tracee *tracee, int signal)
{
    struct call_registers call;
    if (tracee->resumed) {
        if (is_caught(tracee, signal))
            resumed_call_cancel(&tracee->resumed);
    } else if (!call_registers_get(tracee->thread, &call) || call.number < 0) {
        return;
    } else if (call.result != RESTART_IF_ASKED) {
        if (!(tracee->not_resumed & resumed_call_kind(call.number)))
            tracee->resumed = resumed_call_begin(tracee->thread, &call, signal);
    } else if (tracer->deps.is_trapped(&call, tracer->deps.data) &&
               !may_fail_call(tracee, signal) && call_registers_restart(tracee->thread, &call)) {
        tracee->restarting = memory_copy(&call, sizeof call);
    }
    if (CALLS_ARE_INFERRED && !tracee->resumed)
        note_handler(tracee, signal);
}

/* A thread that calls exec takes over its leader's id, and neither's end is reported. */
static void on_exec(struct tracer *tracer, pid_t leader)
{
    unsigned long former;
    if (ptrace(PTRACE_GETEVENTMSG, leader, 0, &former) == 0 && (pid_t)former != leader) {
        forget(tracer, (pid_t)former);
        forget(tracer, leader);
    }
    tracer->deps.after_exec(leader, tracer->deps.data);
    find_or_add(tracer, leader)->not_resumed = 0;
}

static bool try_release(struct tracer *tracer, struct tracee *tracee, int signal)
{
    if (tracee->restarting)
        return false;
    /* That call is about to run with arguments of ours. It is interrupted, to stop at its exit. */
    if (tracee->resumed && resumed_call_is_entered(tracee->resumed)) {
        ptrace(PTRACE_INTERRUPT, tracee->thread, 0, 0);
        return false;
    }
    if (tracee->resumed)
        resumed_call_cancel(&tracee->resumed);
    ptrace(PTRACE_DETACH, tracee->thread, 0, (long)signal);
    forget(tracer, tracee->thread);
    return true;
}

static void on_stop(struct tracer *tracer, pid_t thread, int stop)
{
    int event = stop >> 8;
    int signal = event || stop == SYSCALL_STOP ? 0 : stop;
    bool group_stop = event == PTRACE_EVENT_STOP && (stop & 0xff) != SIGTRAP;
    if (event == PTRACE_EVENT_EXEC)
        on_exec(tracer, thread);
    struct tracee *tracee = find_or_add(tracer, thread);
    set_stopped(tracer, tracee, group_stop);
    AUTO_FREE struct call_registers *restarting = TAKE(tracee->restarting);
    if (restarting)
        call_registers_finish_restart(thread, restarting);
    if (signal)
        on_signal(tracer, tracee, signal);
    else if (!event && tracee->resumed)
        resumed_call_step(&tracee->resumed);
    if (tracee->releasing && try_release(tracer, tracee, signal))
        return;
    if (group_stop)
        ptrace(PTRACE_LISTEN, thread, 0, 0);
    else
        ptrace(tracee->resumed ? PTRACE_SYSCALL : PTRACE_CONT, thread, 0, (long)signal);
}

static bool is_reserved(struct tracer *tracer, pid_t thread)
{
    pthread_mutex_lock(&tracer->lock);
    const struct process *debugger = hash_table_get(&tracer->debuggers, &thread, sizeof thread);
    bool reserved = debugger && !debugger->ended;
    pthread_mutex_unlock(&tracer->lock);
    return reserved;
}

/* A new thread is traced from its birth, before it is in the table; so the kernel is asked. */
static int obey(struct tracer *tracer, enum order_kind kind, pid_t thread)
{
    if (kind == ORDER_CATCH_UP)
        return 0;
    /* A debugger may have asked for it since the order was given. */
    if (kind == ORDER_SEIZE && is_reserved(tracer, thread))
        return -EBUSY;
    if ((kind == ORDER_SEIZE ? ptrace(PTRACE_SEIZE, thread, 0, (long)OPTIONS)
                             : ptrace(PTRACE_INTERRUPT, thread, 0, 0)) < 0)
        return -errno;
    struct tracee *tracee = find_or_add(tracer, thread);
    if (kind == ORDER_RELEASE)
        tracee->releasing = true;
    return 0;
}

/* The status of a process that has ended is noted before its parent can reap it. */
static int collect(struct tracer *tracer, struct buffer *events, int flags)
{
    siginfo_t info = { 0 };
    if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | __WALL | __WNOTHREAD | flags) < 0)
        return -errno;
    pid_t thread = info.si_pid;
    if (!thread)
        return -EAGAIN;
    bool ended = info.si_code != CLD_TRAPPED;
    if (ended)
        processes_note_exit(tracer->deps.processes, thread,
                            info.si_status + (info.si_code == CLD_EXITED ? 0 : 128));
    int wanted = ended ? WEXITED : WSTOPPED;
    if (waitid(P_PID, (id_t)thread, &info, wanted | WNOHANG | __WALL) == 0 && info.si_pid)
        buffer_add(events, &(struct tracee_event){ thread, ended ? 0 : info.si_status },
                   sizeof(struct tracee_event));
    return 0;
}

static void *trace(void *data)
{
    struct tracer *tracer = data;
    struct buffer events = { 0 };
    for (;;) {
        if (!tracer->orders && collect(tracer, &events, 0) == -ECHILD)
            pause();
        struct tracer_order *orders = atomic_exchange(&tracer->orders, NULL);
        /* All are collected before any goes on, or a busy thread would starve those behind it. */
        while (collect(tracer, &events, WNOHANG) == 0)
            continue;
        const struct tracee_event *event = (void *)events.data;
        for (size_t left = events.length / sizeof *event; left > 0; left--, event++) {
            if (event->stop)
                on_stop(tracer, event->thread, event->stop);
            else
                forget(tracer, event->thread);
        }
        buffer_resize(&events, 0);
        for (struct tracer_order *order; (order = orders);) {
            orders = order->next;
            order->result = obey(tracer, order->kind, order->thread);
            sem_post(&order->done);
        }
    }
    return NULL;
}

/* Only a signal ends waitpid, and one that comes just before it is lost; so it is sent again. */
static int give_order(struct tracer *tracer, enum order_kind kind, pid_t thread)
{
    if (tracer->off)
        return -ENOSYS;
    struct tracer_order order = { .next = tracer->orders, .kind = kind, .thread = thread };
    sem_init(&order.done, 0, 0);
    while (!atomic_compare_exchange_weak(&tracer->orders, &order.next, &order))
        continue;
    struct timespec again;
    do {
        if (tracer->orders)
            pthread_kill(tracer->thread, WAKE_SIGNAL);
        clock_gettime(CLOCK_REALTIME, &again);
        again.tv_sec += (again.tv_nsec + WAKE_AGAIN_NS) / 1000000000;
        again.tv_nsec = (again.tv_nsec + WAKE_AGAIN_NS) % 1000000000;
    } while (sem_timedwait(&order.done, &again) < 0);
    return order.result;
}

static void on_wake(int signal)
{
}

struct tracer *tracer_new(const struct notices *notices)
{
    struct tracer *tracer = memory_new(sizeof *tracer);
    tracer->notices = notices;
    tracer->off = true;
    pthread_mutex_init(&tracer->lock, NULL);
    return tracer;
}

int tracer_start(struct tracer *tracer, const struct tracer_deps *deps)
{
    tracer->deps = *deps;
    sigaction(WAKE_SIGNAL, &(struct sigaction){ .sa_handler = on_wake }, NULL);
    /* Each stop sends this thread SIGCHLD. Blocked, it would be queued and wake another thread. */
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, WAKE_SIGNAL);
    sigdelset(&blocked, SIGCHLD);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setsigmask_np(&attributes, &blocked);
    int result = pthread_create(&tracer->thread, &attributes, trace, tracer);
    pthread_attr_destroy(&attributes);
    tracer->off = result != 0;
    return -result;
}

static void give_up(struct tracer *tracer, const char *why)
{
    tracer->off = true;
    AUTO_FREE char *text = string_format(
        "the run cannot be traced (%s), so a signal can fail its calls with EINTR", why);
    notices_announce(tracer->notices, "signals", text);
}

bool tracer_note_call(struct tracer *tracer, pid_t thread)
{
    pthread_mutex_lock(&tracer->lock);
    struct tracee *tracee = find(tracer, thread);
    if (tracee)
        tracee->may_interrupt = 0;
    pthread_mutex_unlock(&tracer->lock);
    struct thread_status status;
    if (tracee || tracer->off || is_reserved(tracer, thread) || procfs_status(thread, &status) < 0)
        return false;
    /* The run's first call comes from its only thread, before any debugger of its own exists. */
    bool first = !atomic_exchange(&tracer->has_seized, true);
    int result = status.tracer ? -EBUSY : give_order(tracer, ORDER_SEIZE, thread);
    if (first && result < 0 && result != -ESRCH)
        give_up(tracer, result == -EBUSY ? "something else traces it" : strerror(-result));
    return result == 0;
}

void tracer_allow_interruption(struct tracer *tracer, pid_t thread, uint64_t signals)
{
    pthread_mutex_lock(&tracer->lock);
    struct tracee *tracee = find(tracer, thread);
    if (tracee)
        tracee->may_interrupt = signals;
    pthread_mutex_unlock(&tracer->lock);
}

struct tracee_state {
    bool traced;
    bool releasing;
    bool stopped;
};

static struct tracee_state state_of(struct tracer *tracer, pid_t thread)
{
    struct tracee_state state = { 0 };
    pthread_mutex_lock(&tracer->lock);
    const struct tracee *tracee = find(tracer, thread);
    if (tracee)
        state = (struct tracee_state){ true, tracee->releasing, tracee->stopped_process != 0 };
    pthread_mutex_unlock(&tracer->lock);
    return state;
}

bool tracer_traces(struct tracer *tracer, pid_t thread)
{
    return state_of(tracer, thread).traced;
}

bool tracer_follow_exec(struct tracer *tracer, pid_t thread)
{
    struct tracee_state state = state_of(tracer, thread);
    return state.traced ? !state.releasing : give_order(tracer, ORDER_SEIZE, thread) == 0;
}

bool tracer_interrupt(struct tracer *tracer, pid_t thread)
{
    return give_order(tracer, ORDER_INTERRUPT, thread) == 0;
}

bool tracer_release(struct tracer *tracer, pid_t thread, struct process *debugger)
{
    pthread_mutex_lock(&tracer->lock);
    for (struct hash_cursor at = { 0 }; hash_table_next(&tracer->debuggers, &at);)
        if (((struct process *)at.value)->ended)
            process_unref(hash_table_remove(&tracer->debuggers, at.key, at.key_size));
    if (debugger)
        process_unref(
            hash_table_put(&tracer->debuggers, &thread, sizeof thread, process_ref(debugger)));
    pthread_mutex_unlock(&tracer->lock);
    return give_order(tracer, ORDER_RELEASE, thread) == 0;
}

bool tracer_is_releasing(struct tracer *tracer, pid_t thread)
{
    return state_of(tracer, thread).releasing;
}

void tracer_take_back(struct tracer *tracer, pid_t thread)
{
    pthread_mutex_lock(&tracer->lock);
    process_unref(hash_table_remove(&tracer->debuggers, &thread, sizeof thread));
    pthread_mutex_unlock(&tracer->lock);
}

/* The thread may have been continued, and wait in a stop that the tracer has yet to see. */
bool tracer_thread_is_stopped(struct tracer *tracer, pid_t thread)
{
    return state_of(tracer, thread).stopped && give_order(tracer, ORDER_CATCH_UP, 0) == 0 &&
           state_of(tracer, thread).stopped;
}

bool tracer_process_is_stopping(struct tracer *tracer, pid_t process)
{
    bool stopping = false;
    pthread_mutex_lock(&tracer->lock);
    for (struct hash_cursor at = { 0 };
         tracer->stopped_count && !stopping && hash_table_next(&tracer->tracees, &at);)
        stopping = ((struct tracee *)at.value)->stopped_process == process;
    pthread_mutex_unlock(&tracer->lock);
    return stopping;
}
