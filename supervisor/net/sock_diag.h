/* sock_diag.h - asks the kernel which TCP socket a packet would reach. Any thread. */
#pragma once

#include "supervisor/net/socket_address.h"
#include "supervisor/sandbox/sandbox.h"

struct census;

struct census_entry {
    uint64_t cookie;
    int state; /* TCP_LISTEN, TCP_SYN_SENT and so on */
};

/* Of the run's network, or with NULL of the host's. */
struct census *census_new(struct sandbox *sandbox);

/* The socket at local that is connected to remote, else the one that listens there. With a NULL
 * remote, only the latter. -ENOENT where there is none. */
int census_find(struct census *census, const struct address *local, const struct address *remote,
                struct census_entry *entry);
