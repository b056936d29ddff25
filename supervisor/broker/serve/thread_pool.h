/* thread_pool.h - how many threads serve calls, and which of them wait for the next. Any thread.
 *
 * Another thread is called as soon as the last receiver has work, unless the pool is saturated:
 * every core is serving a call already, or the calls all come from one thread. One more receiver
 * would then only add context switches. A call that waits or grows old no longer counts towards
 * that, so it holds up others for a few milliseconds at most. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct thread_pool;

/* One thread's work on one call. */
struct pool_slot {
    uint64_t tick;
};

/* Starts the first thread. Each runs main, as a receiver. Once the last has returned, or if
 * the first cannot start, ended is called and the pool is freed. */
int thread_pool_start(struct thread_pool **started, unsigned max_threads, void *(*main)(void *data),
                      void (*ended)(void *data), void *data);

/* A receiver has got a call from that thread. */
void thread_pool_call_begins(struct thread_pool *pool, struct pool_slot *slot, pid_t caller);

/* The call is about to wait. */
void thread_pool_call_blocks(struct thread_pool *pool, struct pool_slot *slot);

/* Returns true when the thread is to receive again, and false when it is to end. */
bool thread_pool_call_ends(struct thread_pool *pool, struct pool_slot *slot);

/* Starts a detached thread with a small stack and every signal blocked. */
int thread_spawn(void *(*main)(void *data), void *data);
