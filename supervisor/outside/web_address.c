#include "supervisor/outside/web_address.h"

#include "share/base/buffer.h"
#include "share/base/memory.h"

#include <stdlib.h>
#include <string.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static const char host_bytes[] = ALPHANUMERIC "-._:[]%";
static const char url_bytes[] = ALPHANUMERIC "-._:[]%~/?#@!$&'()*+,;=";

char *web_address_escape(const char *text)
{
    struct buffer url = { 0 };
    for (; *text; text++)
        buffer_add_format(&url, strchr(url_bytes, *text) ? "%c" : "%%%02X", (unsigned char)*text);
    return buffer_take(&url);
}

/* The length of start if text begins with it in any letter case, else 0. */
static size_t match(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0 ? strlen(start) : 0;
}

bool web_address_is_plain(const char *url)
{
    const char *host = url + (match(url, "http://") ?: match(url, "https://"));
    size_t length = strspn(host, host_bytes);
    return host != url && length && strchr("/?#", host[length]) && !url[strspn(url, url_bytes)];
}

static void add_port(struct callback_ports *ports, const char *digits)
{
    size_t length = strspn(digits, "0123456789");
    unsigned long port = length ? strtoul(digits, NULL, 10) : 0;
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i] == port)
            return;
    if (port && port <= UINT16_MAX && ports->count < MAX_CALLBACK_PORTS)
        ports->items[ports->count++] = (uint16_t)port;
}

struct callback_ports web_address_ports(const char *url)
{
    /* As they are, in a parameter, and in a parameter of a parameter. */
    static const char *const hosts[] = {
        "localhost:", "localhost%3A",     "localhost%253A",
        "127.0.0.1:", "127.0.0.1%3A",     "127.0.0.1%253A",
        "[::1]:",     "%5B%3A%3A1%5D%3A", "%255B%253A%253A1%255D%253A",
    };
    struct callback_ports ports = { 0 };
    for (const char *at = url; *at; at++)
        for (size_t i = 0; i < COUNT_OF(hosts); i++)
            if (match(at, hosts[i]))
                add_port(&ports, at + strlen(hosts[i]));
    return ports;
}
