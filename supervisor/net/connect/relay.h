/* relay.h - passes bytes, half-closes and resets between a socket of the run and one outside. An
 * idle relay holds no buffer and no pipe. Loop thread only. */
#pragma once

#include "supervisor/net/connect/host_check.h"
#include "supervisor/net/connect/throttle.h"
#include "supervisor/net/net.h"

struct relays;
struct relay;

struct relay_report {
    int result; /* 0; the outer socket's -errno; or -EACCES where the guard refused */
    uint64_t bytes_out;
    uint64_t bytes_in;
};

struct relays *relays_new(uv_loop_t *loop, struct throttle *throttle);
struct net_traffic relays_traffic(const struct relays *relays);

/* The run is over: each relay ends once it has passed on what the run sent, or has made no progress
 * for a moment. finished is called after the last, perhaps from within this call. */
void relays_finish(struct relays *relays, void (*finished)(void *data), void *data);

/* Takes over both sockets. The guard may be NULL, and stays the caller's. ended is
 * called once, not from within this call, and before the sockets close; the relay is then gone. */
struct relay *relay_start(struct relays *relays, int inner, int outer, struct guard *guard,
                          void (*ended)(const struct relay_report *report, void *data), void *data);

/* Resets both ends, and calls ended with that result. */
void relay_abort(struct relay *relay, int result);
