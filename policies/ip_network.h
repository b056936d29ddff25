/* ip_network.h - IP networks and HOST:PORT as rules see them. IPv4 is kept mapped into IPv6. */
#pragma once

#include "policies/glob.h"

enum { IP_NETWORK_BITS = 128 };

struct ip_network {
    uint8_t bytes[16];
    uint8_t bits;
};

/* ADDRESS or ADDRESS/BITS, with or without brackets. */
bool ip_network_parse(struct glob text, struct ip_network *network);
struct ip_network ip_network_shorten(struct ip_network network, unsigned bits);
bool ip_network_within(const struct ip_network *inner, const struct ip_network *outer);
bool ip_network_is_loopback(const struct ip_network *network);

/* Whether the address is not public, as ip_address_is_public decides. */
bool ip_network_is_local(const struct ip_network *address);

/* Splits HOST, HOST:PORT or HOST:*; the port is 0 for any. False for a bad port. */
bool ip_endpoint_split(struct glob text, struct glob *host, uint16_t *port);
