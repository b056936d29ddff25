/* net.h - a run's network: names, connections and published ports. Loop thread unless it says
 * otherwise. */
#pragma once

#include "supervisor/decide/parts.h"

/* Adds the stand-ins that send look-ups to the stub resolver. */
void net_plan(const struct settings *settings, struct plan *plan);

/* Sets up the run's network, its loopback included, before the command is released, and sets
 * parts->net. */
int net_start(struct parts *parts, struct error *error);

/* Closes the connections that the rules now in force no longer allow. */
void net_rejudge(struct net *net);

/* Another connection to a host that the process has reached before. It is judged again, without a
 * question. Returns at once a non-blocking socket, which is closed if the dial fails; or -errno.
 * With only_local, it fails unless it is local as http_inspect means that. */
int net_redial(struct net *net, struct process *process, const char *host, uint16_t port,
               bool only_local);

/* After the run's processes are gone: briefly passes on what they had sent, records each
 * connection's outcome, and calls stopped, perhaps from within this call. */
void net_stop(struct net *net, void (*stopped)(void *data), void *data);

struct net_traffic {
    uint64_t bytes_out;
    uint64_t bytes_in;
    unsigned connections;
};

struct net_traffic net_traffic(const struct net *net);

/* Publishes a port of the run on the host's loopback. */
int net_publish(struct net *net, const struct publish_setting *port, struct error *error);

/* What is published now, with both ports known. */
const struct publish_setting *net_published(const struct net *net, size_t *count);
