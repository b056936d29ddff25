/* sock_diag.h - asks the kernel which TCP socket a packet would reach. Any thread. */
#pragma once

#include "share/base/ip_address.h"
#include "supervisor/sandbox/sandbox.h"

struct sock_diag;

struct sock_diag_entry {
    uint64_t cookie;
    int state; /* TCP_LISTEN, TCP_SYN_SENT and so on */
};

/* Of the run's network, or with NULL of the host's. */
struct sock_diag *sock_diag_new(struct sandbox *sandbox);

/* The socket at local that is connected to remote, else the one that listens there. With a NULL
 * remote, only the latter. -ENOENT where there is none. */
int sock_diag_find(struct sock_diag *diag, const struct ip_address *local,
                   const struct ip_address *remote, struct sock_diag_entry *entry);
