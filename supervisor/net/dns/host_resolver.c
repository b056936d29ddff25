#include "supervisor/net/dns/host_resolver.h"

#include "share/base/cleanup.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/units.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>

enum { MAX_THREADS = 128, MAX_KEPT = 256, KEEP_MS = 2000, STACK_SIZE = 512 * 1024 };

struct lookup {
    struct lookups *lookups;
    char *host;
    struct resolved resolved;
    int64_t expires_ms; /* 0 until it is resolved */
    LIST_HEAD(, lookup_wait) waits;
    STAILQ_ENTRY(lookup) link;
};

struct lookups {
    struct loop_post *post;
    struct hash_table by_host;
    STAILQ_HEAD(, lookup) queued;
    unsigned threads;
};

struct lookups *lookups_new(struct loop_post *post)
{
    struct lookups *lookups = memory_new(sizeof(*lookups));
    lookups->post = post;
    STAILQ_INIT(&lookups->queued);
    return lookups;
}

static bool is_among(const struct ifaddrs *own, const struct address *address)
{
    for (struct address each; own; own = own->ifa_next) {
        const struct sockaddr *name = own->ifa_addr;
        if (!name || (name->sa_family != AF_INET && name->sa_family != AF_INET6))
            continue;
        socklen_t size =
            name->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
        if (address_from_name(name, size, &each) && address_same_ip(&each, address))
            return true;
    }
    return false;
}

static void mark_inward(struct resolved *resolved)
{
    struct ifaddrs *own = NULL;
    bool known = getifaddrs(&own) == 0;
    for (size_t i = 0; i < resolved->count; i++)
        resolved->inward[i] = !known || !address_is_public(&resolved->addresses[i]) ||
                              is_among(own, &resolved->addresses[i]);
    if (known)
        freeifaddrs(own);
}

static void add_address(struct resolved *resolved, const struct addrinfo *info)
{
    struct address address;
    if (!address_from_name(info->ai_addr, info->ai_addrlen, &address))
        return;
    for (size_t i = 0; i < resolved->count; i++)
        if (address_same_ip(&resolved->addresses[i], &address))
            return;
    resolved->addresses[resolved->count++] = address;
}

static void forget(struct lookup *lookup)
{
    hash_table_remove(&lookup->lookups->by_host, lookup->host, strlen(lookup->host));
    free(lookup->host);
    free(lookup);
}

static void start_queued(struct lookups *lookups);

static void deliver(void *data)
{
    struct lookup *lookup = data;
    struct lookups *lookups = lookup->lookups;
    lookups->threads--;
    for (struct lookup_wait *wait; (wait = LIST_FIRST(&lookup->waits));) {
        lookup_cancel(wait);
        wait->done(&lookup->resolved, wait->data);
    }
    lookup->expires_ms = clock_steady_ms() + KEEP_MS;
    if (lookup->resolved.count == 0)
        forget(lookup);
    start_queued(lookups);
}

static void *resolve(void *data)
{
    struct lookup *lookup = data;
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct addrinfo *found;
    if (getaddrinfo(lookup->host, NULL, &hints, &found) == 0) {
        for (struct addrinfo *at = found; at && lookup->resolved.count < MAX_ADDRESSES;
             at = at->ai_next)
            add_address(&lookup->resolved, at);
        freeaddrinfo(found);
        mark_inward(&lookup->resolved);
    }
    loop_post(lookup->lookups->post, deliver, lookup);
    return NULL;
}

static void start_queued(struct lookups *lookups)
{
    struct lookup *lookup = STAILQ_FIRST(&lookups->queued);
    if (!lookup || lookups->threads == MAX_THREADS)
        return;
    STAILQ_REMOVE_HEAD(&lookups->queued, link);
    lookups->threads++;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    if (LIST_EMPTY(&lookup->waits) || pthread_create(&thread, &attributes, resolve, lookup) != 0)
        loop_post(lookups->post, deliver, lookup);
    pthread_attr_destroy(&attributes);
}

static void forget_resolved(struct lookups *lookups)
{
    for (struct hash_cursor at = { 0 }; hash_table_next(&lookups->by_host, &at);) {
        struct lookup *lookup = at.value;
        if (lookup->expires_ms)
            forget(lookup);
    }
}

void lookup_start(struct lookups *lookups, const char *host, struct lookup_wait *wait)
{
    struct lookup *lookup = hash_table_get(&lookups->by_host, host, strlen(host));
    if (lookup && lookup->expires_ms > clock_steady_ms()) {
        struct resolved kept = lookup->resolved;
        wait->done(&kept, wait->data);
        return;
    }
    if (lookup && lookup->expires_ms)
        forget(TAKE(lookup));
    if (!lookup) {
        if (lookups->by_host.count >= MAX_KEPT)
            forget_resolved(lookups);
        lookup = memory_new(sizeof(*lookup));
        lookup->lookups = lookups;
        lookup->host = string_copy(host);
        hash_table_put(&lookups->by_host, host, strlen(host), lookup);
        STAILQ_INSERT_TAIL(&lookups->queued, lookup, link);
    }
    wait->waiting = true;
    LIST_INSERT_HEAD(&lookup->waits, wait, link);
    start_queued(lookups);
}

void lookup_cancel(struct lookup_wait *wait)
{
    if (wait->waiting)
        LIST_REMOVE(wait, link);
    wait->waiting = false;
}
