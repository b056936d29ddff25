/* synthetic_ip.h - gives each host name that a run looks up a synthetic address, so that a connect
 * tells which name was meant. Any thread.
 *
 * The addresses come from blocks that count as global but hold no public service, because clients
 * that guard against request forgery refuse private and reserved ones. A name's address follows
 * from its hash, so it is nearly always the same in every run. */
#pragma once

#include "share/base/string_list.h"
#include "supervisor/net/socket_address.h"

enum { MAX_NAME = 253, MAX_NAMES = 16384, SYNTHETIC_PREFIX_BITS = 10 };

struct host_name {
    char text[MAX_NAME + 1];
};

struct names;

struct names *names_new(void);
void names_free(struct names *names);

/* Puts the name in lower case, without a final dot. False unless it is a host name; text that a
 * resolver would read as an address, such as 0x7f.1, is none. */
bool name_clean(const char *text, struct host_name *name);

/* localhost, and the names below it. */
bool name_is_local(const char *name);

/* localhost itself, or a loopback address. */
bool name_is_loopback(const char *host);

/* Adds the host; and for the loopback, the other ways in which a client may name it. */
void name_add_spellings(const char *host, struct string_list *spellings);

/* The same as a policy has them: an IPv6 address in brackets. */
void name_add_policy_spellings(const char *host, struct string_list *spellings);

/* name is clean. Past MAX_NAMES, a name that has not been used lately is forgotten. */
struct address names_assign(struct names *names, const char *name, int family);
bool names_find(struct names *names, const struct address *address, struct host_name *name);

bool names_is_synthetic(const struct address *address);

/* A synthetic address that no name gets: the run's own. */
struct address names_own_address(int family);
