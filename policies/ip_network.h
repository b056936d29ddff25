/* ip_network.h - IP networks and HOST:PORT as rules see them. IPv4 is kept mapped into IPv6. */
#pragma once

#include "policies/match/glob.h"

enum { NETWORK_BITS = 128 };

struct network {
    uint8_t bytes[16];
    uint8_t bits;
};

/* ADDRESS or ADDRESS/BITS, with or without brackets. */
bool network_parse(struct glob text, struct network *network);
struct network network_shorten(struct network network, unsigned bits);
bool network_within(const struct network *inner, const struct network *outer);
bool network_is_loopback(const struct network *address);

/* Loopback, link-local, private or unspecified. */
bool network_is_local(const struct network *address);

/* Splits HOST, HOST:PORT or HOST:*; the port is 0 for any. False for a bad port. */
bool endpoint_split(struct glob text, struct glob *host, uint16_t *port);
