/* net_state.h - the pieces of a run's network, for the files here and the broker's socket calls.
 * net_start fills it in; each piece's header says which threads may use it. */
#pragma once

#include "supervisor/net/connect/git_proxy.h"
#include "supervisor/net/connect/proxy.h"
#include "supervisor/net/connect/publish.h"
#include "supervisor/net/connect/relay_link.h"
#include "supervisor/net/connect/server_watch.h"
#include "supervisor/net/dns/dns_server.h"
#include "supervisor/net/dns/host_resolver.h"
#include "supervisor/net/inspect/inspect.h"
#include "supervisor/net/loopback/loopback.h"
#include "supervisor/net/loopback/peer_names.h"

/* The modules that the network uses. */
struct net_deps {
    uv_loop_t *loop;
    const struct notices *notices;
    struct launcher *launcher;
    int64_t run;
    const struct settings *settings; /* as at the start */
    const struct git_settings *git;
    struct audit_writer *writer;
    struct sandbox *sandbox;
    struct decider *decider;
    struct queue *queue;
    struct inspector *inspector;
    const int *bound_ports; /* for each `publish` line, a socket that is bound already, or -1 */
};

struct net {
    struct net_deps deps;
    struct synthetic_ips *names;
    struct dns_server *dns_server;
    struct loopback *loopback;
    struct peer_names *peers;
    struct host_resolver *resolver;
    struct proxies proxies;
    const struct git_proxy *git_proxies;
    struct relay_link *relays;
    struct publisher *publisher;
    struct server_watch *servers;

    /* Few enough that the broker never runs out of descriptors. */
    unsigned max_connections;
    atomic_uint connection_count;

    /* Loop thread only. */
    LIST_HEAD(, connection) connections;
    bool stopping;
    struct string_list proxy_faults; /* that have been announced */

    atomic_bool told_of_lost_sockets; /* for the broker's threads; see socket_calls.c */
};
