/* thread_pool.h - how many threads serve calls, and which of them wait for the next. Any thread.
 *
 * A call that nobody has received can be failed by a signal, so another thread is called as soon as
 * the last receiver has work. The exception is when every core is serving a call already: one more
 * thread would only add switches. A call stops counting as that once it waits or grows old. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread_pool;

/* One thread's work on one call. */
struct pool_slot {
    uint64_t tick;
};

/* Starts the first thread. Each runs main, as a receiver. Once the last has returned, or if
 * the first cannot start, ended is called and the pool is freed. */
int thread_pool_start(struct thread_pool **started, unsigned most, void *(*main)(void *data),
                      void (*ended)(void *data), void *data);

/* A receiver has got a call. */
void thread_pool_call_begins(struct thread_pool *pool, struct pool_slot *slot);

/* The call is about to wait. */
void thread_pool_call_blocks(struct thread_pool *pool, struct pool_slot *slot);

/* Returns true when the thread is to receive again, and false when it is to end. */
bool thread_pool_call_ends(struct thread_pool *pool, struct pool_slot *slot);

/* Starts a detached thread with a small stack and every signal blocked. */
int thread_spawn(void *(*main)(void *data), void *data);
