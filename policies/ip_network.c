#include "policies/ip_network.h"

#include "share/base/ip_address.h"
#include "share/base/units.h"

#include <string.h>

bool ip_network_parse(struct glob text, struct ip_network *network)
{
    char plain[INET6_ADDRSTRLEN + 8] = "";
    if (text.size >= sizeof plain || glob_is_wild(text))
        return false;
    for (size_t i = 0, used = 0; i < text.size; i++)
        if (text.bytes[i] != '[' && text.bytes[i] != ']')
            plain[used++] = text.bytes[i];
    char *length = plain;
    strsep(&length, "/");

    struct ip_address address;
    if (!ip_address_parse(plain, &address))
        return false;
    memcpy(network->bytes, &address.ip, sizeof network->bytes);
    network->bits = strchr(plain, ':') ? 0 : IP_NETWORK_BITS - 32;
    int64_t bits = IP_NETWORK_BITS - network->bits;
    if (length && !number_parse(length, 0, IP_NETWORK_BITS - network->bits, &bits))
        return false;
    *network = ip_network_shorten(*network, network->bits + (unsigned)bits);
    return true;
}

struct ip_network ip_network_shorten(struct ip_network network, unsigned bits)
{
    for (unsigned i = bits / 8; i < sizeof network.bytes; i++)
        network.bytes[i] &= i == bits / 8 ? 0xff00 >> bits % 8 : 0;
    network.bits = (uint8_t)bits;
    return network;
}

bool ip_network_within(const struct ip_network *inner, const struct ip_network *outer)
{
    struct ip_network shortened = ip_network_shorten(*inner, outer->bits);
    return inner->bits >= outer->bits &&
           memcmp(shortened.bytes, outer->bytes, sizeof outer->bytes) == 0;
}

static struct ip_address first_address(const struct ip_network *network)
{
    struct ip_address address = { 0 };
    memcpy(&address.ip, network->bytes, sizeof address.ip);
    return address;
}

bool ip_network_is_loopback(const struct ip_network *network)
{
    struct ip_address first = first_address(network);
    unsigned widest = ip_address_family(&first) == AF_INET ? IP_NETWORK_BITS - 24 : IP_NETWORK_BITS;
    return ip_address_is_loopback(&first) && network->bits >= widest;
}

bool ip_network_is_local(const struct ip_network *address)
{
    struct ip_address first = first_address(address);
    return !ip_address_is_public(&first);
}

bool ip_endpoint_split(struct glob text, struct glob *host, uint16_t *port)
{
    *host = text;
    *port = 0;
    const char *colon = memrchr(text.bytes, ':', text.size);
    if (!colon)
        return true;
    size_t before = (size_t)(colon - text.bytes);
    if (memchr(text.bytes, ':', before) && !memchr(text.bytes, ']', before))
        return true;
    host->size = before;
    size_t digits = text.size - before - 1;
    if (digits == 1 && (!colon[1] || colon[1] == '*'))
        return true;
    char number[8] = "";
    int64_t value;
    if (digits >= sizeof number)
        return false;
    memcpy(number, colon + 1, digits);
    if (strlen(number) != digits || !number_parse(number, 1, UINT16_MAX, &value))
        return false;
    *port = (uint16_t)value;
    return true;
}
