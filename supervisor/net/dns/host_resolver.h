/* host_resolver.h - resolves names on the host. Each name gets a thread of its own, so a slow one
 * delays nothing else; those that want the same name share its answer. Loop thread only. */
#pragma once

#include "supervisor/core/loop_post.h"
#include "supervisor/net/socket_address.h"

#include <sys/queue.h>

enum { MAX_ADDRESSES = 16 };

struct resolved {
    size_t count;
    struct address addresses[MAX_ADDRESSES]; /* best first, without ports */
    bool inward[MAX_ADDRESSES];              /* not public, or the host's own */
};

struct lookups;

struct lookup_wait {
    LIST_ENTRY(lookup_wait) link;
    bool waiting;
    void (*done)(const struct resolved *resolved, void *data); /* no address: it has failed */
    void *data;
};

struct lookups *lookups_new(struct loop_post *post);

/* host may be an address. wait->done is called once, perhaps from within this call. */
void lookup_start(struct lookups *lookups, const char *host, struct lookup_wait *wait);
void lookup_cancel(struct lookup_wait *wait);
