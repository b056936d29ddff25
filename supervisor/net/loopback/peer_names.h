/* peer_names.h - what a relayed socket would say of itself if it were not relayed: the address that
 * it asked for, and why that could not be reached. Sockets go by their cookies. Any thread. */
#pragma once

#include "share/base/ip_address.h"

struct peer_names;

struct peer_names *peer_names_new(void);

/* Returns a serial for this connect, which replaces any earlier one of the socket. */
uint64_t peer_names_add(struct peer_names *peers, uint64_t cookie, const struct ip_address *asked);
void peer_names_forget(struct peer_names *peers, uint64_t cookie);
bool peer_names_is_current(struct peer_names *peers, uint64_t cookie, uint64_t serial);

/* The connect has failed with -errno, or with 0 its connection is over. The socket may still be
 * open, so the entry stays until a few thousand more have ended. */
void peer_names_end(struct peer_names *peers, uint64_t cookie, uint64_t serial, int result);

bool peer_names_find(struct peer_names *peers, uint64_t cookie, struct ip_address *asked);

/* The failure, once; else 0. */
int peer_names_take_failure(struct peer_names *peers, uint64_t cookie);
