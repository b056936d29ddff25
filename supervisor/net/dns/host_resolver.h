/* host_resolver.h - resolves names on the host. Each name gets a thread of its own, so a slow one
 * delays nothing else; those that want the same name share its answer. Loop thread only. */
#pragma once

#include "share/base/ip_address.h"
#include "supervisor/core/loop_post.h"

#include <sys/queue.h>

enum { MAX_ADDRESSES = 16 };

struct host_addresses {
    size_t count;
    struct ip_address addresses[MAX_ADDRESSES]; /* best first, without ports */
    bool internal[MAX_ADDRESSES];               /* not public, or the host's own */
};

struct host_resolver;

struct lookup_wait {
    LIST_ENTRY(lookup_wait) link;
    bool waiting;
    void (*done)(const struct host_addresses *resolved, void *data); /* no address: it has failed */
    void *data;
};

struct host_resolver *host_resolver_new(uv_loop_t *loop);

/* host may be an address. wait->done is called once, perhaps from within this call. */
void host_resolver_start(struct host_resolver *resolver, const char *host,
                         struct lookup_wait *wait);
void host_resolver_cancel(struct lookup_wait *wait);
