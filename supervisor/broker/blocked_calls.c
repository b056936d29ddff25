#include "supervisor/broker/blocked_calls.h"

#include "share/base/memory.h"
#include "supervisor/broker/broker.h"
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
    MAX_NUDGES = 100000,
    INTERRUPT_SIGNAL = SIGURG
};

struct parking {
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

struct parking *parking_new(void)
{
    struct parking *parking = memory_new(sizeof *parking);
    pthread_mutex_init(&parking->lock, NULL);
    pthread_cond_init(&parking->occupied, NULL);
    TAILQ_INIT(&parking->calls);
    sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
    return parking;
}

void parking_accept_interruptions(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, INTERRUPT_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static void look_at(struct call *call)
{
    if (!call_is_valid(call))
        call->interruption = CALL_GONE;
    else if (!call->interruption && !pause_is_active(call->parts->pause) &&
             procfs_has_signal(call->tid))
        call->interruption = CALL_RESTART;
}

static void tick(struct parking *parking)
{
    size_t looks = parking->quiet_ticks++ < QUIET_TICKS ? LOOKS_A_TICK : LOOKS_WHEN_QUIET;
    for (size_t i = 0; i < looks && i < parking->count; i++) {
        struct call *call = TAILQ_FIRST(&parking->calls);
        TAILQ_REMOVE(&parking->calls, call, link);
        TAILQ_INSERT_TAIL(&parking->calls, call, link);
        look_at(call);
    }
    /* Again at every tick: a signal that comes just before the thread blocks is lost. */
    for (struct call *call = TAILQ_FIRST(&parking->calls); call; call = TAILQ_NEXT(call, link)) {
        if (call->process->ended)
            call->interruption = CALL_GONE;
        if (call->interruption)
            pthread_kill(call->server, INTERRUPT_SIGNAL);
    }
}

void parking_clear_gone(struct parking *parking)
{
    for (bool any = true; any; sched_yield()) {
        any = false;
        pthread_mutex_lock(&parking->lock);
        for (struct call *call = TAILQ_FIRST(&parking->calls); call;
             call = TAILQ_NEXT(call, link)) {
            /* One that a signal does not move, as on a dead network mount, is not waited for. */
            if (call->nudges > MAX_NUDGES || call_is_valid(call))
                continue;
            call->nudges++;
            call->interruption = CALL_GONE;
            pthread_kill(call->server, INTERRUPT_SIGNAL);
            any = true;
        }
        pthread_mutex_unlock(&parking->lock);
    }
}

static void *watch(void *data)
{
    struct parking *parking = data;
    for (;;) {
        nanosleep(&(struct timespec){ .tv_nsec = TICK_MS * 1000000L }, NULL);
        pthread_mutex_lock(&parking->lock);
        tick(parking);
        while (!parking->count)
            pthread_cond_wait(&parking->occupied, &parking->lock);
        pthread_mutex_unlock(&parking->lock);
    }
    return NULL;
}

int call_park_briefly(struct call *call)
{
    struct parking *parking = call->broker->parking;
    call->server = pthread_self();
    call->interruption = 0;
    pthread_mutex_lock(&parking->lock);
    parking->watched = parking->watched || crew_spawn(watch, parking) == 0;
    bool room = parking->watched && parking->count < MAX_PARKED;
    if (room) {
        TAILQ_INSERT_TAIL(&parking->calls, call, link);
        parking->count++;
        parking->quiet_ticks = 0;
        pthread_cond_signal(&parking->occupied);
    }
    pthread_mutex_unlock(&parking->lock);
    return room ? 0 : -EAGAIN;
}

int call_park(struct call *call)
{
    crew_step_aside(call->broker->crew, call->shift);
    return call_park_briefly(call);
}

int call_unpark(struct call *call)
{
    struct parking *parking = call->broker->parking;
    pthread_mutex_lock(&parking->lock);
    TAILQ_REMOVE(&parking->calls, call, link);
    parking->count--;
    parking->quiet_ticks = 0;
    pthread_mutex_unlock(&parking->lock);
    /* A signal sent just now must not fail this thread's next call; any system call takes it. */
    if (call->interruption)
        sched_yield();
    return call->interruption;
}

int call_wait(struct call *call, sem_t *done)
{
    if (sem_trywait(done) == 0)
        return 0;
    int result = call_park(call);
    if (result < 0)
        return result;
    bool posted = false;
    while (!posted && !call->interruption)
        posted = sem_wait(done) == 0;
    result = call_unpark(call);
    return posted ? 0 : result;
}
