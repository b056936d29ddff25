#include "supervisor/net/connect/pending_connect.h"

#include "share/base/memory.h"
#include "supervisor/net/sockets.h"

#include <fcntl.h>
#include <netinet/tcp.h>

enum { HIGHEST_TTL = 255, MAX_SYN_RETRIES = 127, ORPHAN_LINGER_S = 1 };

struct berth {
    struct sandbox *sandbox;
    struct census *census;
    pthread_mutex_t lock;
    struct address addresses[2]; /* IPv4 and IPv6; the port is 0 until first use */
};

struct berth *berth_new(struct sandbox *sandbox, struct census *census)
{
    struct berth *berth = memory_new(sizeof(*berth));
    berth->sandbox = sandbox;
    berth->census = census;
    berth->addresses[0] = address_loopback(AF_INET, 0);
    berth->addresses[1] = address_loopback(AF_INET6, 0);
    pthread_mutex_init(&berth->lock, NULL);
    return berth;
}

bool berth_has_port(struct berth *berth, uint16_t port)
{
    pthread_mutex_lock(&berth->lock);
    bool has = port != 0 && (port == berth->addresses[0].port || port == berth->addresses[1].port);
    pthread_mutex_unlock(&berth->lock);
    return has;
}

static int shared_socket(struct berth *berth, const struct address *address)
{
    AUTO_FD int fd =
        sandbox_socket(berth->sandbox, address_family(address), SOCK_STREAM | SOCK_NONBLOCK, 0);
    int result = fd < 0 ? fd : socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (result == 0)
        result = socket_bind(fd, address);
    return result < 0 ? result : fd_take(&fd);
}

/* A closed port would answer with a reset. A listener that demands a TTL which no packet has stays
 * silent. It is open for the rest of the run. */
static int open_port(struct berth *berth, struct address *address)
{
    AUTO_FD int fd = shared_socket(berth, address);
    if (fd < 0)
        return fd;
    int result = address_family(address) == AF_INET
                     ? socket_set(fd, IPPROTO_IP, IP_MINTTL, HIGHEST_TTL)
                     : socket_set(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, HIGHEST_TTL);
    if (result == 0)
        result = listen(fd, SOMAXCONN) < 0 ? -errno : socket_local(fd, address);
    if (result == 0)
        fd_take(&fd);
    return result;
}

static int socket_in_family(struct berth *berth, int family, struct mooring *mooring)
{
    struct address *address = &berth->addresses[family == AF_INET6];
    pthread_mutex_lock(&berth->lock);
    int result = address->port ? 0 : open_port(berth, address);
    mooring->near = *address;
    pthread_mutex_unlock(&berth->lock);
    return result < 0 ? result : shared_socket(berth, &mooring->near);
}

int berth_socket(struct berth *berth, int client, int family, struct mooring *mooring)
{
    int fd = socket_in_family(berth, family, mooring);
    if (fd < 0 && family == AF_INET6 && socket_get(client, IPPROTO_IPV6, IPV6_V6ONLY) == 0)
        return socket_in_family(berth, AF_INET, mooring);
    return fd;
}

int berth_moor(int client, struct mooring *mooring)
{
    /* The SYN must leave now, outlast a person's answer, and not linger unnoticed once closed. */
    socket_set(client, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 0);
    socket_set(client, IPPROTO_TCP, TCP_SYNCNT, MAX_SYN_RETRIES);
    socket_set(client, IPPROTO_TCP, TCP_LINGER2, ORPHAN_LINGER_S);

    int flags = fcntl(client, F_GETFL);
    fcntl(client, F_SETFL, flags | O_NONBLOCK);
    int result = socket_connect(client, &mooring->near);
    fcntl(client, F_SETFL, flags);
    if (result != -EINPROGRESS)
        return result < 0 ? result : -EISCONN;
    mooring->cookie = socket_cookie(client, SO_COOKIE);
    return socket_local(client, &mooring->far);
}

bool berth_holds(struct berth *berth, const struct mooring *mooring)
{
    struct census_entry entry;
    return census_find(berth->census, &mooring->far, &mooring->near, &entry) == 0 &&
           entry.cookie == mooring->cookie;
}
