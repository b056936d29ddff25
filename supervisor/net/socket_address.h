/* socket_address.h - IP addresses with ports, and what kind of place each is. Pure; any thread. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* An IPv4 address is held in its v4-mapped form, so each address has one value. */
struct address {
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

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

struct address address_v4(uint32_t ip, uint16_t port);
struct address address_loopback(int family, uint16_t port);

/* An IPv6 address may be in brackets. The port is 0. */
bool address_parse(const char *text, struct address *address);

/* False for another family or a size that is too small. */
bool address_from_name(const struct sockaddr *name, socklen_t size, struct address *address);

/* For a socket of that family, which is AF_INET6 unless the address is IPv4. */
struct socket_name address_name(const struct address *address, int family);

int address_family(const struct address *address);

/* The last 32 bits, in host order. */
uint32_t address_tail(const struct address *address);

/* Without the port. */
struct address_text address_text(const struct address *address);

/* HOST:PORT, with brackets round an IPv6 address. The caller frees it. */
char *address_target(const char *host, uint16_t port);

bool address_same_ip(const struct address *a, const struct address *b);
bool address_equal(const struct address *a, const struct address *b);
bool address_is_any(const struct address *address);
bool address_is_loopback(const struct address *address);

/* Whether it lies on the internet, and so does any IPv4 address that it is a tunnel to. */
bool address_is_public(const struct address *address);
