#include "share/base/ip_address.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <arpa/inet.h>

static const struct {
    uint32_t start;
    unsigned bits;
} internal_ranges[] = {
    { 0x00000000, 8 },  /* this host */
    { 0x0a000000, 8 },  /* 10/8 */
    { 0x64400000, 10 }, /* carrier-grade NAT, which VPNs use too */
    { 0x7f000000, 8 },  /* loopback */
    { 0xa83f8110, 32 }, /* Azure's platform address */
    { 0xa9fe0000, 16 }, /* link-local, with the clouds' metadata services */
    { 0xac100000, 12 }, /* 172.16/12 */
    { 0xc0000000, 24 }, /* protocol assignments */
    { 0xc0a80000, 16 }, /* 192.168/16 */
    { 0xc6120000, 15 }, /* benchmarking */
    { 0xe0000000, 3 },  /* multicast, reserved and broadcast */
};

struct ip_address ip_address_v4(uint32_t ip, uint16_t port)
{
    struct ip_address address = { .port = port };
    address.ip.s6_addr32[2] = htonl(0xffff);
    address.ip.s6_addr32[3] = htonl(ip);
    return address;
}

struct ip_address ip_address_loopback(int family, uint16_t port)
{
    if (family == AF_INET)
        return ip_address_v4(INADDR_LOOPBACK, port);
    return (struct ip_address){ in6addr_loopback, port };
}

bool ip_address_parse(const char *text, struct ip_address *address)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) == 1) {
        *address = ip_address_v4(ntohl(v4.s_addr), 0);
        return true;
    }
    bool bracketed = text[0] == '[' && text_ends(text, "]");
    AUTO_FREE char *bare = bracketed ? memory_copy(text + 1, strlen(text) - 2) : string_copy(text);
    *address = (struct ip_address){ 0 };
    return inet_pton(AF_INET6, bare, &address->ip) == 1;
}

bool ip_address_from_name(const struct sockaddr *name, socklen_t size, struct ip_address *address)
{
    struct socket_name copy = { 0 };
    memcpy(&copy.v6, name, size < sizeof(copy.v6) ? size : sizeof(copy.v6));
    if (copy.any.sa_family == AF_INET && size >= sizeof(copy.v4)) {
        *address = ip_address_v4(ntohl(copy.v4.sin_addr.s_addr), ntohs(copy.v4.sin_port));
        return true;
    }
    /* The kernel still takes the older form, which has no scope. */
    if (copy.any.sa_family == AF_INET6 && size >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
        *address = (struct ip_address){ copy.v6.sin6_addr, ntohs(copy.v6.sin6_port) };
        return true;
    }
    return false;
}

struct socket_name ip_address_name(const struct ip_address *address, int family)
{
    struct socket_name name;
    memset(&name, 0, sizeof(name));
    name.any.sa_family = family;
    if (family == AF_INET) {
        name.v4.sin_port = htons(address->port);
        name.v4.sin_addr.s_addr = address->ip.s6_addr32[3];
        name.size = sizeof(name.v4);
    } else {
        name.v6.sin6_port = htons(address->port);
        name.v6.sin6_addr = address->ip;
        name.size = sizeof(name.v6);
    }
    return name;
}

int ip_address_family(const struct ip_address *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->ip) ? AF_INET : AF_INET6;
}

uint32_t ip_address_tail(const struct ip_address *address)
{
    return ntohl(address->ip.s6_addr32[3]);
}

struct ip_text ip_address_text(const struct ip_address *address)
{
    struct ip_text out = { "" };
    int family = ip_address_family(address);
    inet_ntop(family, address->ip.s6_addr + (family == AF_INET ? 12 : 0), out.text,
              sizeof(out.text));
    return out;
}

char *host_and_port(const char *host, uint16_t port)
{
    return string_format(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

bool ip_address_same_ip(const struct ip_address *a, const struct ip_address *b)
{
    return IN6_ARE_ADDR_EQUAL(&a->ip, &b->ip);
}

bool ip_address_equal(const struct ip_address *a, const struct ip_address *b)
{
    return ip_address_same_ip(a, b) && a->port == b->port;
}

bool ip_address_is_any(const struct ip_address *address)
{
    if (ip_address_family(address) == AF_INET)
        return ip_address_tail(address) == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&address->ip);
}

bool ip_address_is_loopback(const struct ip_address *address)
{
    if (ip_address_family(address) == AF_INET)
        return ip_address_tail(address) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->ip);
}

static bool is_public_v4(uint32_t ip)
{
    for (size_t i = 0; i < COUNT_OF(internal_ranges); i++)
        if ((ip ^ internal_ranges[i].start) >> (32 - internal_ranges[i].bits) == 0)
            return false;
    return true;
}

bool ip_address_is_public(const struct ip_address *address)
{
    uint32_t first = ntohl(address->ip.s6_addr32[0]);
    uint32_t second = ntohl(address->ip.s6_addr32[1]);
    bool nat64 = first == 0x0064ff9b && second == 0 && address->ip.s6_addr32[2] == 0;
    if (ip_address_family(address) == AF_INET || nat64)
        return is_public_v4(ip_address_tail(address));
    bool six_to_four = first >> 16 == 0x2002;
    if (six_to_four)
        return is_public_v4(first << 16 | second >> 16);
    bool teredo = first == 0x20010000;
    return first >> 29 == 1 && !teredo;
}
