/* pending_connect.h - joins a run's socket to one of the supervisor's, with nothing listening in
 * between.
 *
 * The broker connects the run's socket to the berth, a loopback port that drops every SYN, so the
 * socket waits as it would for a distant host: poll, timeouts and signals all work. When the real
 * connection stands, the supervisor connects from the berth's address back to that one socket,
 * which TCP takes as a simultaneous open. Nothing is ever accepted, so nobody else can get in.
 * Any thread. */
#pragma once

#include "supervisor/net/sock_diag.h"

struct berth;

struct mooring {
    struct address near; /* the berth's */
    struct address far;  /* the waiting socket's */
    uint64_t cookie;     /* the waiting socket's */
};

/* The census is of the run's network. */
struct berth *berth_new(struct sandbox *sandbox, struct census *census);
bool berth_has_port(struct berth *berth, uint16_t port);

/* A non-blocking socket at the berth that a client of that socket can reach, preferably in that
 * family; or -errno. Connecting it to mooring->far completes the client's connect. */
int berth_socket(struct berth *berth, int client, int family, struct mooring *mooring);

/* Starts the client's connect to mooring->near, without waiting, and fills in the rest. */
int berth_moor(int client, struct mooring *mooring);

/* Whether the socket at the far end is still the one that was moored. */
bool berth_holds(struct berth *berth, const struct mooring *mooring);
