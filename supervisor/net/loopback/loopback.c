#include "supervisor/net/loopback/loopback.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "supervisor/core/sockets.h"
#include "supervisor/net/dns/synthetic_ip.h"
#include "supervisor/net/loopback/interface.h"

#include <netinet/tcp.h>

enum { FIRST_SWEEP = 256 };

struct loopback {
    bool shared;
    uint64_t network; /* its cookie, unless shared */
    struct sock_diag *inside;
    struct sock_diag *host;
    struct hold_port *hold_port;

    pthread_mutex_t lock;
    struct hash_table published; /* ports */
    struct hash_table listeners; /* where shared, the run's: cookies to addresses */
    size_t next_sweep;
};

int loopback_start(struct sandbox *sandbox, struct loopback **started, struct error *error)
{
    uint64_t network = 0;
    bool shared = sandbox->plan->isolation == ISOLATION_FLAT;
    int result = shared ? 0 : interface_bring_up(sandbox, &network, error);
    if (result < 0)
        return result;
    struct loopback *loopback = memory_new(sizeof(*loopback));
    loopback->shared = shared;
    loopback->network = network;
    loopback->host = sock_diag_new(NULL);
    loopback->inside = shared ? loopback->host : sock_diag_new(sandbox);
    loopback->hold_port = hold_port_new(sandbox, loopback->inside);
    loopback->next_sweep = FIRST_SWEEP;
    pthread_mutex_init(&loopback->lock, NULL);
    *started = loopback;
    return 0;
}

bool loopback_is_shared(const struct loopback *loopback)
{
    return loopback->shared;
}

struct hold_port *loopback_hold_port(struct loopback *loopback)
{
    return loopback->hold_port;
}

bool loopback_confines(const struct loopback *loopback, int socket)
{
    return loopback->network != 0 && socket_cookie(socket, SO_NETNS_COOKIE) == loopback->network;
}

bool loopback_covers(const struct loopback *loopback, const struct ip_address *address)
{
    struct ip_address own = synthetic_ip_of_run(ip_address_family(address));
    return ip_address_is_loopback(address) ||
           (!loopback->shared && ip_address_same_ip(address, &own));
}

static bool has(struct loopback *loopback, const struct hash_table *table, const void *key,
                size_t size)
{
    pthread_mutex_lock(&loopback->lock);
    bool found = hash_table_get(table, key, size) != NULL;
    pthread_mutex_unlock(&loopback->lock);
    return found;
}

static bool run_listens(struct loopback *loopback, const struct ip_address *address)
{
    struct sock_diag_entry entry;
    if (sock_diag_find(loopback->inside, address, NULL, &entry) < 0)
        return false;
    return !loopback->shared ||
           has(loopback, &loopback->listeners, &entry.cookie, sizeof(entry.cookie));
}

static bool host_may_listen(struct loopback *loopback, const struct ip_address *address)
{
    struct sock_diag_entry entry;
    return sock_diag_find(loopback->host, address, NULL, &entry) != -ENOENT;
}

enum listener_owner loopback_owner(struct loopback *loopback, struct ip_address *address)
{
    int family = ip_address_family(address);
    struct ip_address twin =
        ip_address_loopback(family == AF_INET ? AF_INET6 : AF_INET, address->port);
    bool at_hold_port = hold_port_is(loopback->hold_port, address->port);
    if (!at_hold_port && run_listens(loopback, address))
        return OWNER_RUN;
    /* A client tries both of localhost's addresses, and means the run's server by each. */
    if (!at_hold_port && run_listens(loopback, &twin)) {
        if (!loopback->shared || family == AF_INET)
            return OWNER_NOBODY;
        *address = twin;
        return OWNER_RUN;
    }
    if (!ip_address_is_loopback(address) || (at_hold_port && loopback->shared) ||
        has(loopback, &loopback->published, &address->port, sizeof(address->port)))
        return OWNER_NOBODY;
    if (host_may_listen(loopback, address))
        return OWNER_HOST;
    return host_may_listen(loopback, &twin) ? OWNER_NOBODY : OWNER_UNKNOWN;
}

/* On a shared loopback the run could have closed its listener since, so the host's must be seen. */
bool loopback_reaches_host(struct loopback *loopback, struct ip_address address)
{
    if (!ip_address_is_loopback(&address))
        return false;
    if (loopback->shared)
        return loopback_owner(loopback, &address) == OWNER_HOST;
    return !has(loopback, &loopback->published, &address.port, sizeof(address.port));
}

void loopback_note_published(struct loopback *loopback, uint16_t port, bool published)
{
    pthread_mutex_lock(&loopback->lock);
    if (published)
        hash_table_put(&loopback->published, &port, sizeof(port), loopback);
    else
        hash_table_remove(&loopback->published, &port, sizeof(port));
    pthread_mutex_unlock(&loopback->lock);
}

/* A socket for both families can have only one loopback address. It gets the one that every client
 * can reach, and loopback_owner sends the run's IPv6 clients there. */
static struct ip_address narrowed(int socket, uint16_t port)
{
    bool only_v6 = socket_get(socket, IPPROTO_IPV6, IPV6_V6ONLY) == 1;
    return ip_address_loopback(only_v6 ? AF_INET6 : AF_INET, port);
}

/* With SO_REUSEPORT the kernel would let the run share the port, and take its connections. */
static bool is_taken(struct loopback *loopback, const struct ip_address *address)
{
    return hold_port_is(loopback->hold_port, address->port) ||
           (loopback->shared && address->port != 0 && host_may_listen(loopback, address) &&
            !run_listens(loopback, address));
}

int loopback_bind(struct loopback *loopback, int socket, struct ip_address address)
{
    if (loopback->shared && ip_address_is_any(&address))
        address = narrowed(socket, address.port);
    if (loopback->shared && !ip_address_is_loopback(&address))
        return -EADDRNOTAVAIL;
    return is_taken(loopback, &address) ? -EADDRINUSE : socket_bind(socket, &address);
}

static void sweep_listeners(struct loopback *loopback)
{
    struct hash_table *listeners = &loopback->listeners;
    for (struct hash_cursor at = { 0 }; hash_table_next(listeners, &at);) {
        struct sock_diag_entry entry;
        if (sock_diag_find(loopback->host, at.value, NULL, &entry) < 0 ||
            !hash_table_get(listeners, &entry.cookie, sizeof(entry.cookie)))
            free(hash_table_remove(listeners, at.key, at.key_size));
    }
    loopback->next_sweep = 2 * listeners->count + FIRST_SWEEP;
}

/* The lock is held from before the listen, so that no client takes the listener for the host's. */
static int listen_as_run(struct loopback *loopback, int socket, int backlog)
{
    if (loopback->listeners.count >= loopback->next_sweep)
        sweep_listeners(loopback);
    if (listen(socket, backlog) < 0)
        return -errno;
    /* A socket loses the address that a connect gave it when that is undone, even just now. */
    struct ip_address address;
    if (socket_local(socket, &address) < 0 || !ip_address_is_loopback(&address)) {
        shutdown(socket, SHUT_RDWR);
        return -EINVAL;
    }
    uint64_t cookie = socket_cookie(socket, SO_COOKIE);
    free(hash_table_put(&loopback->listeners, &cookie, sizeof(cookie),
                        memory_copy(&address, sizeof(address))));
    return 0;
}

int loopback_listen(struct loopback *loopback, int socket, int backlog)
{
    if (!loopback->shared)
        return listen(socket, backlog) < 0 ? -errno : 0;

    /* This fails, and does no harm, on a socket that is bound already. */
    struct ip_address address = narrowed(socket, 0);
    socket_bind(socket, &address);
    int state = socket_state(socket);
    if ((state != TCP_CLOSE && state != TCP_LISTEN) || socket_local(socket, &address) < 0 ||
        !ip_address_is_loopback(&address))
        return -EINVAL;
    if (state == TCP_CLOSE && is_taken(loopback, &address))
        return -EADDRINUSE;
    pthread_mutex_lock(&loopback->lock);
    int result = listen_as_run(loopback, socket, backlog);
    pthread_mutex_unlock(&loopback->lock);
    return result;
}
