/* net.h - a run's network: names, connections and published ports. Loop thread unless it says
 * otherwise. */
#pragma once
#include "supervisor/net/connect/net_state.h"

/* Adds the replacement files that send look-ups to the run's resolver. */
void net_plan(const struct settings *settings, struct plan *plan);

/* Binds the host's ports below 1024 that `publish` lines name, which takes a capability. The result
 * goes into net_deps. Any failure shows in net_start. */
int *net_bind_low_ports(const struct settings *settings);

/* Sets up the run's network, its loopback included, before the command is released. */
int net_start(const struct net_deps *deps, struct net **started, struct error *error);

/* Closes the connections that the rules now in force no longer allow. */
void net_decide_again(struct net *net);

/* After the run's processes are gone: briefly passes on what they had sent, records each
 * connection's outcome, and calls stopped, perhaps from within this call. */
void net_stop(struct net *net, void (*stopped)(void *data), void *data);

struct net_traffic net_traffic(const struct net *net);

/* Publishes a port of the run on the host's loopback. */
/* Takes over bound, as publisher_add does. */
int net_publish(struct net *net, const struct publish_setting *port, int bound,
                struct error *error);

/* What is published now, with both ports known. */
const struct publish_setting *net_published(const struct net *net, size_t *count);
