/* relay.h - passes bytes, half-closes and resets between a socket of the run and one outside. An
 * idle relay holds no buffer and no pipe. Loop thread only. */
#pragma once

#include "supervisor/helpers/relay/host_check.h"
#include "supervisor/helpers/relay/throttle.h"

struct relays;
struct relay;

struct relay_report {
    int result; /* 0; the outer socket's -errno; or -EACCES where the host check refused */
    uint64_t bytes_out;
    uint64_t bytes_in;
};

struct relays *relays_new(uv_loop_t *loop, struct throttle *throttle);

/* The run is over: each relay ends once it has passed on what the run sent, or has made no progress
 * for a moment. */
void relays_finish(struct relays *relays);

/* Takes over both sockets. The check may be NULL, and stays the caller's. ended is
 * called once, not from within this call, once the sockets are closed and the relay is gone. */
struct relay *relay_start(struct relays *relays, int inner, int outer, struct host_check *check,
                          void (*ended)(const struct relay_report *report, void *data), void *data);

/* Resets both ends, and calls ended with that result. */
void relay_abort(struct relay *relay, int result);
