/* ip_address.h - IP addresses with ports, and what kind of place each is. Pure; any thread. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* An IPv4 address is held in its v4-mapped form, so each address has one value. */
struct ip_address {
    struct in6_addr ip;
    uint16_t port;
};

/* An address as system calls take it. */
struct socket_name {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
};

struct ip_text {
    char text[INET6_ADDRSTRLEN];
};

struct ip_address ip_address_v4(uint32_t ip, uint16_t port);
struct ip_address ip_address_loopback(int family, uint16_t port);

/* An IPv6 address may be in brackets. The port is 0. */
bool ip_address_parse(const char *text, struct ip_address *address);

/* False for another family or a size that is too small. */
bool ip_address_from_name(const struct sockaddr *name, socklen_t size, struct ip_address *address);

/* For a socket of that family, which is AF_INET6 unless the address is IPv4. */
struct socket_name ip_address_name(const struct ip_address *address, int family);

int ip_address_family(const struct ip_address *address);

/* The last 32 bits, in host order. */
uint32_t ip_address_tail(const struct ip_address *address);

/* Without the port. */
struct ip_text ip_address_text(const struct ip_address *address);

/* HOST:PORT, with brackets round an IPv6 address. The caller frees it. */
char *host_and_port(const char *host, uint16_t port);

bool ip_address_same_ip(const struct ip_address *a, const struct ip_address *b);
bool ip_address_equal(const struct ip_address *a, const struct ip_address *b);
bool ip_address_is_any(const struct ip_address *address);
bool ip_address_is_loopback(const struct ip_address *address);

/* Whether it is a public internet address. For a tunnel address, the embedded IPv4 address must be
 * public too. */
bool ip_address_is_public(const struct ip_address *address);
