/* synthetic_ip.h - gives each host name that a run looks up a synthetic address, so that a connect
 * tells which name was meant. Any thread.
 *
 * The addresses come from blocks that count as global but hold no public service, because clients
 * that guard against request forgery refuse private and reserved ones. A name's address follows
 * from its hash, so it is nearly always the same in every run. */
#pragma once

#include "share/base/host_name.h"
#include "share/base/ip_address.h"

enum { MAX_NAMES = 16384, SYNTHETIC_PREFIX_BITS = 10 };

struct synthetic_ips;

struct synthetic_ips *synthetic_ips_new(void);
void synthetic_ips_free(struct synthetic_ips *names);

/* name is clean. Past MAX_NAMES, a name that has not been used lately is forgotten. */
struct ip_address synthetic_ip_assign(struct synthetic_ips *names, const char *name, int family);
bool synthetic_ip_find(struct synthetic_ips *names, const struct ip_address *address,
                       struct host_name *name);

bool is_synthetic_ip(const struct ip_address *address);

/* A synthetic address that no name gets: the run's own. */
struct ip_address synthetic_ip_of_run(int family);
