/* relay_link.h - the supervisor's side of the relay helper. The supervisor keeps a copy of each
 * socket that it hands over, so it can cut a connection whatever the helper does. Loop thread only.
 */
#pragma once

#include "supervisor/helpers/relay/relay_helper.h"

struct relay_link;
struct relayed; /* a connection or a tunnel that the helper has */

struct net_traffic {
    uint64_t bytes_out;
    uint64_t bytes_in;
};

/* A rate of 0 is no limit. */
struct relay_link *relay_link_new(struct launcher *launcher, const struct notices *notices,
                                  int64_t bytes_per_second);
struct net_traffic relay_link_traffic(const struct relay_link *link);

/* What the client may name on a connection; see host_check.h. */
struct relay_check {
    const char *host;
    struct ip_address asked;
    const char *proxy_headers; /* NULL unless the outer socket leads to a proxy that takes URLs */
};

/* Takes over both sockets. check may be NULL. ended is called once, never from within a call of
 * this module, and before the sockets close. */
struct relayed *relay_link_start(struct relay_link *link, int inner, int outer,
                                 const struct relay_check *check,
                                 void (*ended)(const struct relay_end *end, void *data),
                                 void *data);

/* Resets both ends now. ended follows, with that result. */
void relay_link_abort(struct relayed *relayed, int result);

/* Takes over a socket that is connected to a proxy, and sends the CONNECT request. done is called
 * once, never from within this call, with that socket or -errno, and the proxy's status or 0. */
struct relayed *relay_link_tunnel(struct relay_link *link, int socket, const char *request,
                                  void (*done)(int socket, int status, void *data), void *data);
void relay_link_cancel_tunnel(struct relayed *tunnel);

/* The run is over: each connection ends once what the run sent has been passed on, or has made no
 * progress for a moment. finished is called after the last, perhaps from within this call. */
void relay_link_finish(struct relay_link *link, void (*finished)(void *data), void *data);
