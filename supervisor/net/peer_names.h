/* peer_names.h - what a relayed socket would say of itself if it were not relayed: the address that
 * it asked for, and why that could not be reached. Sockets go by their cookies. Any thread. */
#pragma once

#include "supervisor/net/socket_address.h"

struct peers;

struct peers *peers_new(void);

/* Returns a serial for this connect, which replaces any earlier one of the socket. */
uint64_t peers_add(struct peers *peers, uint64_t cookie, const struct address *asked);
void peers_forget(struct peers *peers, uint64_t cookie);
bool peers_is_current(struct peers *peers, uint64_t cookie, uint64_t serial);

/* The connect has failed with -errno, or with 0 its connection is over. The socket may still be
 * open, so the entry stays until a few thousand more have ended. */
void peers_end(struct peers *peers, uint64_t cookie, uint64_t serial, int result);

bool peers_find(struct peers *peers, uint64_t cookie, struct address *asked);

/* The failure, once; else 0. */
int peers_take_failure(struct peers *peers, uint64_t cookie);
