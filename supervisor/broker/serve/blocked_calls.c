#include "supervisor/broker/serve/blocked_calls.h"

#include "share/base/memory.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/call.h"
#include "supervisor/broker/serve/thread_pool.h"
#include "supervisor/process/pause.h"
#include "supervisor/process/procfs.h"

#include <signal.h>

/* Looking at a caller costs a read of /proc, so a tick takes the next few in turn, and fewer once
 * no call has come or gone for a while. */
enum {
    TICK_MS = 40,
    LOOKS_A_TICK = 8,
    LOOKS_WHEN_QUIET = 1,
    QUIET_TICKS = 75,
    TICKS_A_ROUND = 100, /* at most, however many are blocked */
    MAX_NUDGES = 100000,
    /* Not SIGURG, which the kernel sends to any thread to report a broken lease. */
    INTERRUPT_SIGNAL = SIGVTALRM
};

struct blocked_calls {
    pthread_mutex_t lock;
    pthread_cond_t occupied;
    TAILQ_HEAD(, call) calls;
    size_t count;
    unsigned quiet_ticks;
    bool watched;
};

static void on_interrupt(int signal)
{
}

struct blocked_calls *blocked_calls_new(void)
{
    struct blocked_calls *blocked_calls = memory_new(sizeof *blocked_calls);
    pthread_mutex_init(&blocked_calls->lock, NULL);
    pthread_cond_init(&blocked_calls->occupied, NULL);
    TAILQ_INIT(&blocked_calls->calls);
    sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
    return blocked_calls;
}

void blocked_calls_accept_interruptions(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, INTERRUPT_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

/* A restart is safe only if the thread will look for signals; else the program would see its code.
 * The tracer can see to that. A traced thread needs it even to die of a signal, but for SIGKILL. */
static bool needs_restart(struct call *call)
{
    struct tracer *tracer = call->deps->tracer;
    if (!tracer_traces(tracer, call->tid))
        return procfs_has_signal(call->tid);
    struct thread_status status;
    if (procfs_status(call->tid, &status) < 0)
        return false;
    bool had_signal = call->had_signal;
    call->had_signal = (status.pending | status.shared_pending) & ~status.blocked;
    /* Another thread gets a moment to take a signal that is for the whole process. */
    bool signalled = call->had_signal && (had_signal || procfs_has_signal(call->tid));
    return (signalled || tracer_is_releasing(tracer, call->tid) ||
            tracer_process_is_stopping(tracer, status.process)) &&
           tracer_interrupt(tracer, call->tid);
}

static void look_at(struct call *call)
{
    if (!call_is_valid(call))
        call->interruption = CALL_GONE;
    else if (!call->interruption && !pause_is_active(call->deps->pause) && needs_restart(call))
        call->interruption = CALL_RESTART;
}

static void tick(struct blocked_calls *blocked_calls)
{
    size_t looks = blocked_calls->quiet_ticks++ < QUIET_TICKS ? LOOKS_A_TICK : LOOKS_WHEN_QUIET;
    looks += blocked_calls->count / TICKS_A_ROUND;
    for (size_t i = 0; i < looks && i < blocked_calls->count; i++) {
        struct call *call = TAILQ_FIRST(&blocked_calls->calls);
        TAILQ_REMOVE(&blocked_calls->calls, call, link);
        TAILQ_INSERT_TAIL(&blocked_calls->calls, call, link);
        look_at(call);
    }
    /* Again at every tick: a signal that comes just before the thread blocks is lost. */
    for (struct call *call = TAILQ_FIRST(&blocked_calls->calls); call;
         call = TAILQ_NEXT(call, link)) {
        if (call->process->ended)
            call->interruption = CALL_GONE;
        if (call->interruption)
            pthread_kill(call->server, INTERRUPT_SIGNAL);
    }
}

void blocked_calls_clear_gone(struct blocked_calls *blocked_calls)
{
    for (bool any = true; any; sched_yield()) {
        any = false;
        pthread_mutex_lock(&blocked_calls->lock);
        for (struct call *call = TAILQ_FIRST(&blocked_calls->calls); call;
             call = TAILQ_NEXT(call, link)) {
            /* One that a signal does not move, as on a dead network mount, is not waited for. */
            if (call->nudges > MAX_NUDGES || call_is_valid(call))
                continue;
            call->nudges++;
            call->interruption = CALL_GONE;
            pthread_kill(call->server, INTERRUPT_SIGNAL);
            any = true;
        }
        pthread_mutex_unlock(&blocked_calls->lock);
    }
}

static void *watch(void *data)
{
    struct blocked_calls *blocked_calls = data;
    for (;;) {
        nanosleep(&(struct timespec){ .tv_nsec = TICK_MS * 1000000L }, NULL);
        pthread_mutex_lock(&blocked_calls->lock);
        tick(blocked_calls);
        while (!blocked_calls->count)
            pthread_cond_wait(&blocked_calls->occupied, &blocked_calls->lock);
        pthread_mutex_unlock(&blocked_calls->lock);
    }
    return NULL;
}

int call_block_begin_brief(struct call *call)
{
    struct blocked_calls *blocked_calls = call->broker->blocked_calls;
    call->server = pthread_self();
    call->interruption = 0;
    call->ended_by = UINT64_MAX;
    pthread_mutex_lock(&blocked_calls->lock);
    blocked_calls->watched = blocked_calls->watched || thread_spawn(watch, blocked_calls) == 0;
    bool room = blocked_calls->watched && blocked_calls->count < MAX_BLOCKED_CALLS;
    if (room) {
        TAILQ_INSERT_TAIL(&blocked_calls->calls, call, link);
        blocked_calls->count++;
        blocked_calls->quiet_ticks = 0;
        pthread_cond_signal(&blocked_calls->occupied);
    }
    pthread_mutex_unlock(&blocked_calls->lock);
    return room ? 0 : -EAGAIN;
}

int call_block_begin(struct call *call)
{
    thread_pool_call_blocks(call->source->pool, call->slot);
    return call_block_begin_brief(call);
}

int call_block_end(struct call *call)
{
    struct blocked_calls *blocked_calls = call->broker->blocked_calls;
    pthread_mutex_lock(&blocked_calls->lock);
    TAILQ_REMOVE(&blocked_calls->calls, call, link);
    blocked_calls->count--;
    blocked_calls->quiet_ticks = 0;
    pthread_mutex_unlock(&blocked_calls->lock);
    /* A signal sent just now must not fail this thread's next call; any system call takes it. */
    if (call->interruption)
        sched_yield();
    return call->interruption;
}

int call_wait(struct call *call, sem_t *done)
{
    call_unlock_repositories(call);
    if (sem_trywait(done) == 0)
        return 0;
    int result = call_block_begin(call);
    if (result < 0)
        return result;
    bool posted = false;
    while (!posted && !call->interruption)
        posted = sem_wait(done) == 0;
    result = call_block_end(call);
    call->ended_by = ENDING_SIGNALS;
    return posted ? 0 : result;
}
