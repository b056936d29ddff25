/* lookup.h - resolves names on the host. Each name gets a thread of its own, so a slow one delays
 * nothing else; those that want the same name share its answer. Loop thread only. */
#pragma once

#include "supervisor/net/address.h"
#include "supervisor/queue/mailbox.h"

#include <sys/queue.h>

enum { MOST_ADDRESSES = 16 };

struct resolved {
    size_t count;
    struct address addresses[MOST_ADDRESSES]; /* best first, without ports */
    bool inward[MOST_ADDRESSES];              /* not public, or the host's own */
};

struct lookups;

struct lookup_wait {
    LIST_ENTRY(lookup_wait) link;
    bool waiting;
    void (*done)(const struct resolved *resolved, void *data); /* no address: it has failed */
    void *data;
};

struct lookups *lookups_new(struct mailbox *mailbox);

/* host may be an address. wait->done is called once, perhaps from within this call. */
void lookup_start(struct lookups *lookups, const char *host, struct lookup_wait *wait);
void lookup_cancel(struct lookup_wait *wait);
