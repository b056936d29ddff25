/* proxy.h - the company proxy that gatehouse's own environment names. Pure; any thread. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

#include <stdint.h>

struct proxy {
    char *host; /* NULL: there is none */
    uint16_t port;
    char *headers;  /* the lines that carry its password, or "" */
    bool untrusted; /* a repository names it, so the rules must allow it */
    char *fault;    /* why the variable cannot be used, or NULL */
};

struct proxies {
    struct proxy plain;  /* for port 80 */
    struct proxy secure; /* for every other port */
    struct string_list exceptions;
};

/* Fills a zeroed proxy from [http://][USER:PASSWORD@]HOST[:PORT]; false for anything else. */
bool proxy_parse(const char *value, uint16_t default_port, struct proxy *proxy);

/* A variable that cannot be used gives a proxy with a fault, never a direct connection. */
void proxies_read(struct proxies *proxies, char *(*get_variable)(const char *name));
void proxies_release(struct proxies *proxies);

/* NULL where the connection is direct. host is a clean name or an address. */
const struct proxy *proxies_choose(const struct proxies *proxies, const char *host, uint16_t port);

/* Whether NO_PROXY covers it. */
bool proxies_except(const struct proxies *proxies, const char *host, uint16_t port);
