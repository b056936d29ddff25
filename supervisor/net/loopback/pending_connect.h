/* pending_connect.h - joins a run's socket to one of the supervisor's, with nothing listening in
 * between.
 *
 * The broker connects the run's socket to the berth, a loopback port that drops every SYN, so the
 * socket waits as it would for a distant host: poll, timeouts and signals all work. When the real
 * connection stands, the supervisor connects from the berth's address back to that one socket,
 * which TCP takes as a simultaneous open. Nothing is ever accepted, so nobody else can get in.
 * Any thread. */
#pragma once

#include "supervisor/net/loopback/sock_diag.h"

struct hold_port;

struct socket_ends {
    struct ip_address near; /* the berth's */
    struct ip_address far;  /* the waiting socket's */
    uint64_t cookie;        /* the waiting socket's */
};

/* The census is of the run's network. */
struct hold_port *hold_port_new(struct sandbox *sandbox, struct sock_diag *diag);
bool hold_port_is(struct hold_port *hold_port, uint16_t port);

/* A non-blocking socket at the berth that a client of that socket can reach, preferably in that
 * family; or -errno. Connecting it to mooring->far completes the client's connect. */
int pending_connect_socket(struct hold_port *hold_port, int client, int family,
                           struct socket_ends *ends);

/* Starts the client's connect to mooring->near, without waiting, and fills in the rest. */
int pending_connect_start(int client, struct socket_ends *ends);

/* Whether the socket at the far end is still the one that was moored. */
bool pending_connect_waits(struct hold_port *hold_port, const struct socket_ends *ends);
