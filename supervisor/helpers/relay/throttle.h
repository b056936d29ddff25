/* throttle.h - shares a run's `limit bandwidth` among its connections, in turn. Loop thread only.
 */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

struct throttle;

struct throttle_turn {
    TAILQ_ENTRY(throttle_turn) link;
    bool waiting;
    void (*resume)(void *data);
    void *data;
};

/* A rate of 0 is no limit. reached is called the first time that something has to wait. */
struct throttle *throttle_new(uv_loop_t *loop, int64_t bytes_per_second,
                              void (*reached)(void *data), void *data);

/* How many bytes may be read now, up to max. After 0, turn->resume is called when it is time. */
size_t throttle_allow(struct throttle *throttle, struct throttle_turn *turn, size_t max);
void throttle_spend(struct throttle *throttle, size_t bytes);
void throttle_leave(struct throttle *throttle, struct throttle_turn *turn);
