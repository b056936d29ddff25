/* dns_server.h - the resolver that a run sees. Every name gets a synthetic address, and only
 * record_lookup.h sends anything out. The DNS helper parses the queries, and is started by the
 * first. Loop thread only. */
#pragma once

#include "supervisor/core/launcher.h"
#include "supervisor/decide/queue.h"
#include "supervisor/net/dns/synthetic_ip.h"
#include "supervisor/sandbox/sandbox.h"

struct dns_server;

/* Where the run's resolv.conf points. Any thread. */
struct ip_address dns_server_address(void);

/* The address that a `host` line gives a clean name. Any thread. */
bool dns_fixed_address(const struct settings *settings, const char *name,
                       struct ip_address *address);

/* The answer for a clean name: the loopback for a local one with no `host` line, else a synthetic
 * address. Any thread. */
struct ip_address dns_address_of(struct synthetic_ips *names, const struct settings *settings,
                                 const char *name, int family);

struct dns_server *dns_server_new(struct launcher *launcher, const struct notices *notices,
                                  struct decider *decider, struct queue *queue,
                                  struct synthetic_ips *names);

/* Answers datagrams in the run's own network. */
int dns_server_listen(struct dns_server *server, struct sandbox *sandbox, struct error *error);

/* Takes over a TCP connection from the run. */
void dns_server_serve(struct dns_server *server, struct process *process, int fd);
void dns_server_stop(struct dns_server *server);
