/* connection.h - a TCP connection that leaves the run, from its allowed connect to its outcome. */
#pragma once

#include "supervisor/net/connect/net_state.h"

struct connect_order {
    struct process *process;
    int socket;              /* the broker's copy, which stays the broker's */
    int number;              /* of the descriptor in the process */
    struct ip_address asked; /* as the client gave it */

    /* NULL for a connection to the run's resolver. */
    const char *host;
    const struct request *request;
    const struct ruling *ruling;
};

/* Records the request and starts the socket's connect, which goes on by itself; a failure of that
 * is in net->peers before the socket shows it. Returns 0 or -errno. Any thread. */
int connection_open(struct net *net, const struct connect_order *order);

/* The rest is for the loop thread. connection_reopen is as the redial of request_check_deps. */
int connection_reopen(struct net *net, struct process *process, const char *host,
                      const struct ip_address *asked, bool only_local);
void connections_decide_again(struct net *net);
void connections_cancel_pending(struct net *net);
