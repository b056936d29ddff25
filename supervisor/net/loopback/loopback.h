/* loopback.h - the run's side of the network, and all that differs there between the isolations.
 * With namespaces the run has a loopback of its own. In flat isolation it shares the host's, so
 * its listeners must be kept to that and told apart from the host's. Any thread. */
#pragma once

#include "supervisor/net/loopback/pending_connect.h"

struct loopback;

enum listener_owner { OWNER_NOBODY, OWNER_RUN, OWNER_HOST, OWNER_UNKNOWN };

/* Brings a new network up. */
int loopback_start(struct sandbox *sandbox, struct loopback **started, struct error *error);

bool loopback_is_shared(const struct loopback *loopback);
struct hold_port *loopback_hold_port(struct loopback *loopback);

/* Whether the broker may give this socket an address of the caller's choosing: it belongs to a
 * network that leads nowhere, and did not come in from outside. */
bool loopback_confines(const struct loopback *loopback, int socket);

/* Whether the address is this machine, as the run sees it. */
bool loopback_covers(const struct loopback *loopback, const struct ip_address *address);

/* Who listens there; for the run's own listener, the address may be changed to one that reaches
 * it. OWNER_UNKNOWN: no listener is in sight, though the host might forward the port. */
enum listener_owner loopback_owner(struct loopback *loopback, struct ip_address *address);

/* Whether the supervisor's own connection to that address is sure to have reached a server on the
 * host's loopback, and none of the run's. */
bool loopback_reaches_host(struct loopback *loopback, struct ip_address address);

/* The supervisor itself listens on that port of the host, on the run's behalf, or has ceased to. */
void loopback_note_published(struct loopback *loopback, uint16_t port, bool published);

/* For TCP sockets. Both return 0 or -errno. */
int loopback_bind(struct loopback *loopback, int socket, struct ip_address address);
int loopback_listen(struct loopback *loopback, int socket, int backlog);
