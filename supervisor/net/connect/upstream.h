/* upstream.h - gets a socket to an allowed host: resolves its name, decides on each address, dials,
 * and goes through the company proxy where there is one. Loop thread only. */
#pragma once

#include "supervisor/net/connect/net_state.h"
#include "supervisor/net/loopback/pending_connect.h"

struct upstream;

/* Borrowed until the upstream is gone. */
struct destination {
    struct process *process;
    struct request *request;
    char *host;              /* a clean name, "localhost", or an address */
    struct ip_address asked; /* as the client gave it */
    bool answered;           /* someone was asked about it, and no rule allows it */
    struct socket_ends ends; /* zeroed where no socket of the run waits; nobody is asked then */
};

struct upstream_result {
    int socket;                /* or -errno */
    struct ip_text address;    /* that was dialled, or "" */
    const struct proxy *proxy; /* which has that address, or NULL */
    bool wants_urls;           /* the socket leads to the proxy itself, and is no tunnel */
};

/* done is called once, never from within this call; the upstream is then gone. */
struct upstream *upstream_start(struct net *net, const struct destination *destination,
                                void (*done)(const struct upstream_result *reached, void *data),
                                void *data);
void upstream_cancel(struct upstream *upstream);
