/* thread_pool.h - how many threads serve calls, and which of them wait for the next. Any thread.
 *
 * A call that nobody has received can be failed by a signal, so another thread is called as soon as
 * the last receiver has work. The exception is when every core is serving a call already: one more
 * thread would only add switches. A call stops counting as that once it waits or grows old. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct crew;

/* One thread's work on one call. */
struct shift {
    uint64_t tick;
};

/* Starts the first thread. Each runs main, as a receiver. A crew lasts until exit. */
int crew_start(struct crew **started, unsigned most, void *(*main)(void *data), void *data);

/* A receiver has got a call. */
void crew_begin(struct crew *crew, struct shift *shift);

/* The call is about to wait. */
void crew_step_aside(struct crew *crew, struct shift *shift);

/* Returns true when the thread is to receive again, and false when it is to end. */
bool crew_end(struct crew *crew, struct shift *shift);

/* Starts a detached thread with a small stack and every signal blocked. */
int crew_spawn(void *(*main)(void *data), void *data);
