#include "supervisor/broker/serve/thread_pool.h"

#include "share/base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    STACK_SIZE = 512 << 10,
    /* The kernel wakes every receiver for each call, so the other idle threads rest. */
    MAX_RECEIVERS = 2,
    /* After so many calls in a row from one thread, that thread counts as the only caller. A
     * compiler's burst of opens is shorter, since one receiver would slow a parallel build. */
    LONE_STREAK = 4096,
    REST_S = 5,
    TICK_NS = 4000000,
    FIRST_TICK = 2, /* so that a call of tick 0 is old */
};

struct thread_pool {
    void *(*main)(void *data);
    void (*ended)(void *data);
    void *data;
    unsigned max_threads;
    unsigned cores;

    pthread_mutex_t lock; /* for all below */
    unsigned threads;
    unsigned alive;     /* with those that have been told to end, and are yet to */
    unsigned receivers; /* with those that have been called and are yet to come */
    unsigned resting;
    unsigned called;
    pthread_cond_t wanted;

    pid_t last_caller;
    unsigned streak; /* of its calls, up to LONE_STREAK */

    /* Ticks pass only while the pool is saturated now and then. A call is old after two. */
    uint64_t tick;
    unsigned busy[2]; /* calls under way, by the parity of the tick in which they began */
    bool has_clock;
    bool needs_tick;
    pthread_cond_t saturated;
};

int thread_spawn(void *(*main)(void *data), void *data)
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

static void free_pool(struct thread_pool *pool)
{
    pool->ended(pool->data);
    free(pool);
}

static void *run_thread(void *data)
{
    struct thread_pool *pool = data;
    pool->main(pool->data);
    pthread_mutex_lock(&pool->lock);
    bool last = --pool->alive == 0 && !pool->has_clock;
    if (!pool->alive)
        pthread_cond_signal(&pool->saturated);
    pthread_mutex_unlock(&pool->lock);
    if (last)
        free_pool(pool);
    return NULL;
}

static int call_receiver(struct thread_pool *pool)
{
    if (pool->resting > pool->called) {
        pool->called++;
        pthread_cond_signal(&pool->wanted);
    } else {
        int result = pool->threads < pool->max_threads ? thread_spawn(run_thread, pool) : -EAGAIN;
        if (result < 0)
            return result;
        pool->threads++;
        pool->alive++;
    }
    pool->receivers++;
    return 0;
}

static void *keep_time(void *data);

/* How many threads it pays to have at work. */
static unsigned useful_threads(const struct thread_pool *pool)
{
    return pool->streak == LONE_STREAK ? 1 : pool->cores;
}

static void keep_receiver(struct thread_pool *pool)
{
    if (pool->receivers)
        return;
    bool saturated = pool->busy[0] + pool->busy[1] >= useful_threads(pool);
    if (saturated && !pool->has_clock)
        pool->has_clock = thread_spawn(keep_time, pool) == 0;
    if (saturated && pool->has_clock) {
        pool->needs_tick = true;
        pthread_cond_signal(&pool->saturated);
    } else {
        call_receiver(pool);
    }
}

static void *keep_time(void *data)
{
    struct thread_pool *pool = data;
    for (bool alive = true; alive;) {
        nanosleep(&(struct timespec){ .tv_nsec = TICK_NS }, NULL);
        pthread_mutex_lock(&pool->lock);
        pool->busy[++pool->tick % 2] = 0;
        if (pool->alive)
            keep_receiver(pool);
        while (pool->alive && !pool->needs_tick)
            pthread_cond_wait(&pool->saturated, &pool->lock);
        pool->needs_tick = false;
        alive = pool->alive;
        pthread_mutex_unlock(&pool->lock);
    }
    free_pool(pool);
    return NULL;
}

int thread_pool_start(struct thread_pool **started, unsigned max_threads, void *(*main)(void *data),
                      void (*ended)(void *data), void *data)
{
    cpu_set_t usable;
    unsigned cores = sched_getaffinity(0, sizeof usable, &usable) < 0
                         ? CPU_SETSIZE
                         : (unsigned)CPU_COUNT(&usable);
    struct thread_pool *pool = *started = memory_new(sizeof *pool);
    *pool = (struct thread_pool){ .main = main,
                                  .ended = ended,
                                  .data = data,
                                  .max_threads = max_threads,
                                  .cores = cores > MAX_RECEIVERS ? cores : MAX_RECEIVERS,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .wanted = PTHREAD_COND_INITIALIZER,
                                  .tick = FIRST_TICK,
                                  .saturated = PTHREAD_COND_INITIALIZER };
    pthread_mutex_lock(&pool->lock);
    int result = call_receiver(pool);
    pthread_mutex_unlock(&pool->lock);
    if (result < 0)
        free_pool(pool);
    return result;
}

void thread_pool_call_begins(struct thread_pool *pool, struct pool_slot *slot, pid_t caller)
{
    pthread_mutex_lock(&pool->lock);
    pool->streak = caller == pool->last_caller ? MIN(pool->streak + 1, LONE_STREAK) : 1;
    pool->last_caller = caller;
    slot->tick = pool->tick;
    pool->busy[slot->tick % 2]++;
    pool->receivers--;
    keep_receiver(pool);
    pthread_mutex_unlock(&pool->lock);
}

static void stop_counting(struct thread_pool *pool, struct pool_slot *slot)
{
    if (pool->tick - slot->tick < 2)
        pool->busy[slot->tick % 2]--;
    slot->tick = 0;
}

void thread_pool_call_blocks(struct thread_pool *pool, struct pool_slot *slot)
{
    pthread_mutex_lock(&pool->lock);
    stop_counting(pool, slot);
    keep_receiver(pool);
    pthread_mutex_unlock(&pool->lock);
}

/* Returns whether the thread has been called. */
static bool rest(struct thread_pool *pool)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += REST_S;
    pool->resting++;
    while (!pool->called &&
           pthread_cond_clockwait(&pool->wanted, &pool->lock, CLOCK_MONOTONIC, &until) != ETIMEDOUT)
        continue;
    pool->resting--;
    bool called = pool->called;
    pool->called -= called;
    pool->threads -= !called;
    return called;
}

bool thread_pool_call_ends(struct thread_pool *pool, struct pool_slot *slot)
{
    pthread_mutex_lock(&pool->lock);
    stop_counting(pool, slot);
    bool needed = pool->receivers < MAX_RECEIVERS &&
                  pool->receivers + pool->busy[0] + pool->busy[1] < useful_threads(pool);
    needed |= !pool->receivers;
    pool->receivers += needed;
    needed = needed || rest(pool);
    pthread_mutex_unlock(&pool->lock);
    return needed;
}
