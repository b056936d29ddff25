/* pending_connect.h - joins a run's socket to one of the supervisor's, with nothing listening in
 * between.
 *
 * The broker connects the run's socket to the hold port, a loopback port that drops every SYN, so
 * the socket waits as it would for a distant host: poll, timeouts and signals all work. Once the
 * real connection is up, the supervisor connects from the hold port back to that one socket, which
 * TCP takes as a simultaneous open. Nothing is ever accepted, so nobody else can get in. Any
 * thread. */
#pragma once

#include "supervisor/net/loopback/sock_diag.h"

struct hold_port;

struct socket_ends {
    struct ip_address near; /* the hold port's */
    struct ip_address far;  /* the waiting socket's */
    uint64_t cookie;        /* the waiting socket's */
};

/* diag is for the run's network. */
struct hold_port *hold_port_new(struct sandbox *sandbox, struct sock_diag *diag);
bool hold_port_is(struct hold_port *hold_port, uint16_t port);

/* A non-blocking socket at the hold port that the client socket can reach, preferably in that
 * family; or -errno. Connecting it to ends->far completes the client's connect. */
int pending_connect_socket(struct hold_port *hold_port, int client, int family,
                           struct socket_ends *ends);

/* Starts the client's connect to ends->near, without waiting, and fills in the rest. */
int pending_connect_start(int client, struct socket_ends *ends);

/* Whether the socket at the far end is still the one that began to connect. */
bool pending_connect_waits(struct hold_port *hold_port, const struct socket_ends *ends);
