/* net_internal.h - the pieces of a run's network, for the files here and the broker's socket calls.
 * net_start fills it in; each piece's header says which threads may use it. */
#pragma once

#include "supervisor/net/connect/proxy.h"
#include "supervisor/net/connect/relay.h"
#include "supervisor/net/dns/dns_server.h"
#include "supervisor/net/dns/host_resolver.h"
#include "supervisor/net/loopback.h"
#include "supervisor/net/peer_names.h"
#include "supervisor/net/publish.h"

struct net {
    struct parts *parts;
    struct names *names;
    struct stub *stub;
    struct loopback *loopback;
    struct peers *peers;
    struct lookups *lookups;
    struct proxies proxies;
    struct relays *relays;
    struct publisher *publisher;

    /* Few enough that the broker never runs out of descriptors. */
    unsigned most_connections;
    atomic_uint connection_count;

    /* Hashes of connects that would be the other family's half of a refused attempt. */
    atomic_ullong twins[32];

    /* Loop thread only. */
    LIST_HEAD(, connection) connections;
    bool stopping;
    struct string_list proxy_faults; /* that have been announced */
};
