#include "supervisor/broker/thread_pool.h"

#include "share/base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <uv.h>

enum {
    STACK_SIZE = 512 << 10,
    /* The kernel wakes every receiver for each call, so the other idle threads rest. */
    MAX_RECEIVERS = 2,
    REST_S = 5,
    TICK_NS = 4000000,
    FIRST_TICK = 2, /* so that a shift of tick 0 is old */
};

struct crew {
    void *(*main)(void *data);
    void *data;
    unsigned most;
    unsigned cores;

    pthread_mutex_t lock; /* for all below */
    unsigned threads;
    unsigned receivers; /* with those that have been called and are yet to come */
    unsigned resting;
    unsigned called;
    pthread_cond_t wanted;

    /* Ticks pass only while there is no receiver. A shift is old after two. */
    uint64_t tick;
    unsigned shifts[2]; /* that are under way, by the parity of the tick in which they began */
    bool has_clock;
    pthread_cond_t saturated;
};

int crew_spawn(void *(*main)(void *data), void *data)
{
    pthread_attr_t attributes;
    sigset_t all;
    pthread_t thread;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setsigmask_np(&attributes, &all);
    int result = pthread_create(&thread, &attributes, main, data);
    pthread_attr_destroy(&attributes);
    return -result;
}

static int call_receiver(struct crew *crew)
{
    if (crew->resting > crew->called) {
        crew->called++;
        pthread_cond_signal(&crew->wanted);
    } else {
        int result = crew->threads < crew->most ? crew_spawn(crew->main, crew->data) : -EAGAIN;
        if (result < 0)
            return result;
        crew->threads++;
    }
    crew->receivers++;
    return 0;
}

static void *keep_time(void *data);

static void keep_receiver(struct crew *crew)
{
    if (crew->receivers)
        return;
    bool saturated = crew->shifts[0] + crew->shifts[1] >= crew->cores;
    if (saturated && !crew->has_clock)
        crew->has_clock = crew_spawn(keep_time, crew) == 0;
    if (saturated && crew->has_clock)
        pthread_cond_signal(&crew->saturated);
    else
        call_receiver(crew);
}

static void *keep_time(void *data)
{
    struct crew *crew = data;
    for (;;) {
        nanosleep(&(struct timespec){ .tv_nsec = TICK_NS }, NULL);
        pthread_mutex_lock(&crew->lock);
        crew->shifts[++crew->tick % 2] = 0;
        keep_receiver(crew);
        while (crew->receivers || crew->shifts[0] + crew->shifts[1] < crew->cores)
            pthread_cond_wait(&crew->saturated, &crew->lock);
        pthread_mutex_unlock(&crew->lock);
    }
    return NULL;
}

int crew_start(struct crew **started, unsigned most, void *(*main)(void *data), void *data)
{
    unsigned cores = uv_available_parallelism();
    struct crew *crew = *started = memory_new(sizeof *crew);
    *crew = (struct crew){ .main = main,
                           .data = data,
                           .most = most,
                           .cores = cores > MAX_RECEIVERS ? cores : MAX_RECEIVERS,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .wanted = PTHREAD_COND_INITIALIZER,
                           .tick = FIRST_TICK,
                           .saturated = PTHREAD_COND_INITIALIZER };
    pthread_mutex_lock(&crew->lock);
    int result = call_receiver(crew);
    pthread_mutex_unlock(&crew->lock);
    return result;
}

void crew_begin(struct crew *crew, struct shift *shift)
{
    pthread_mutex_lock(&crew->lock);
    shift->tick = crew->tick;
    crew->shifts[shift->tick % 2]++;
    crew->receivers--;
    keep_receiver(crew);
    pthread_mutex_unlock(&crew->lock);
}

static void stop_counting(struct crew *crew, struct shift *shift)
{
    if (crew->tick - shift->tick < 2)
        crew->shifts[shift->tick % 2]--;
    shift->tick = 0;
}

void crew_step_aside(struct crew *crew, struct shift *shift)
{
    pthread_mutex_lock(&crew->lock);
    stop_counting(crew, shift);
    keep_receiver(crew);
    pthread_mutex_unlock(&crew->lock);
}

/* Returns whether the thread has been called. */
static bool rest(struct crew *crew)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += REST_S;
    crew->resting++;
    while (!crew->called &&
           pthread_cond_clockwait(&crew->wanted, &crew->lock, CLOCK_MONOTONIC, &until) != ETIMEDOUT)
        continue;
    crew->resting--;
    bool called = crew->called;
    crew->called -= called;
    crew->threads -= !called;
    return called;
}

bool crew_end(struct crew *crew, struct shift *shift)
{
    pthread_mutex_lock(&crew->lock);
    stop_counting(crew, shift);
    bool needed = crew->receivers < MAX_RECEIVERS &&
                  crew->receivers + crew->shifts[0] + crew->shifts[1] < crew->cores;
    needed |= !crew->receivers;
    crew->receivers += needed;
    needed = needed || rest(crew);
    pthread_mutex_unlock(&crew->lock);
    return needed;
}
