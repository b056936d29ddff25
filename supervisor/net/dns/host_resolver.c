#include "supervisor/net/dns/host_resolver.h"

#include "share/base/cleanup.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/units.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>

enum { MAX_THREADS = 128, MAX_CACHED = 256, CACHE_MS = 2000, STACK_SIZE = 512 * 1024 };

struct host_lookup {
    struct host_resolver *resolver;
    char *host;
    struct host_addresses resolved;
    int64_t expires_ms; /* 0 until it is resolved */
    LIST_HEAD(, lookup_wait) waits;
    STAILQ_ENTRY(host_lookup) link;
};

struct host_resolver {
    uv_loop_t *loop;
    struct hash_table by_host;
    STAILQ_HEAD(, host_lookup) queued;
    unsigned threads;
};

struct host_resolver *host_resolver_new(uv_loop_t *loop)
{
    struct host_resolver *resolver = memory_new(sizeof(*resolver));
    resolver->loop = loop;
    STAILQ_INIT(&resolver->queued);
    return resolver;
}

static bool is_among(const struct ifaddrs *own, const struct ip_address *address)
{
    for (struct ip_address each; own; own = own->ifa_next) {
        const struct sockaddr *name = own->ifa_addr;
        if (!name || (name->sa_family != AF_INET && name->sa_family != AF_INET6))
            continue;
        socklen_t size =
            name->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
        if (ip_address_from_name(name, size, &each) && ip_address_same_ip(&each, address))
            return true;
    }
    return false;
}

static void mark_internal(struct host_addresses *resolved)
{
    struct ifaddrs *own = NULL;
    bool known = getifaddrs(&own) == 0;
    for (size_t i = 0; i < resolved->count; i++)
        resolved->internal[i] = !known || !ip_address_is_public(&resolved->addresses[i]) ||
                                is_among(own, &resolved->addresses[i]);
    if (known)
        freeifaddrs(own);
}

static void add_address(struct host_addresses *resolved, const struct addrinfo *info)
{
    struct ip_address address;
    if (!ip_address_from_name(info->ai_addr, info->ai_addrlen, &address))
        return;
    for (size_t i = 0; i < resolved->count; i++)
        if (ip_address_same_ip(&resolved->addresses[i], &address))
            return;
    resolved->addresses[resolved->count++] = address;
}

static void forget(struct host_lookup *lookup)
{
    hash_table_remove(&lookup->resolver->by_host, lookup->host, strlen(lookup->host));
    free(lookup->host);
    free(lookup);
}

static void start_queued(struct host_resolver *resolver);

static void deliver(void *data)
{
    struct host_lookup *lookup = data;
    struct host_resolver *resolver = lookup->resolver;
    resolver->threads--;
    for (struct lookup_wait *wait; (wait = LIST_FIRST(&lookup->waits));) {
        host_resolver_cancel(wait);
        wait->done(&lookup->resolved, wait->data);
    }
    lookup->expires_ms = clock_steady_ms() + CACHE_MS;
    if (lookup->resolved.count == 0)
        forget(lookup);
    start_queued(resolver);
}

static void *resolve(void *data)
{
    struct host_lookup *lookup = data;
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct addrinfo *found;
    if (getaddrinfo(lookup->host, NULL, &hints, &found) == 0) {
        for (struct addrinfo *at = found; at && lookup->resolved.count < MAX_ADDRESSES;
             at = at->ai_next)
            add_address(&lookup->resolved, at);
        freeaddrinfo(found);
        mark_internal(&lookup->resolved);
    }
    loop_post(lookup->resolver->loop, deliver, lookup);
    return NULL;
}

static void start_queued(struct host_resolver *resolver)
{
    struct host_lookup *lookup = STAILQ_FIRST(&resolver->queued);
    if (!lookup || resolver->threads == MAX_THREADS)
        return;
    STAILQ_REMOVE_HEAD(&resolver->queued, link);
    resolver->threads++;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    if (LIST_EMPTY(&lookup->waits) || pthread_create(&thread, &attributes, resolve, lookup) != 0)
        loop_post(resolver->loop, deliver, lookup);
    pthread_attr_destroy(&attributes);
}

static void forget_resolved(struct host_resolver *resolver)
{
    for (struct hash_cursor at = { 0 }; hash_table_next(&resolver->by_host, &at);) {
        struct host_lookup *lookup = at.value;
        if (lookup->expires_ms)
            forget(lookup);
    }
}

void host_resolver_start(struct host_resolver *resolver, const char *host, struct lookup_wait *wait)
{
    struct host_lookup *lookup = hash_table_get(&resolver->by_host, host, strlen(host));
    if (lookup && lookup->expires_ms > clock_steady_ms()) {
        struct host_addresses cached = lookup->resolved;
        wait->done(&cached, wait->data);
        return;
    }
    if (lookup && lookup->expires_ms)
        forget(TAKE(lookup));
    if (!lookup) {
        if (resolver->by_host.count >= MAX_CACHED)
            forget_resolved(resolver);
        lookup = memory_new(sizeof(*lookup));
        lookup->resolver = resolver;
        lookup->host = string_copy(host);
        hash_table_put(&resolver->by_host, host, strlen(host), lookup);
        STAILQ_INSERT_TAIL(&resolver->queued, lookup, link);
    }
    wait->waiting = true;
    LIST_INSERT_HEAD(&lookup->waits, wait, link);
    start_queued(resolver);
}

void host_resolver_cancel(struct lookup_wait *wait)
{
    if (wait->waiting)
        LIST_REMOVE(wait, link);
    wait->waiting = false;
}
