#include "supervisor/net/loopback/pending_connect.h"

#include "share/base/memory.h"
#include "supervisor/core/sockets.h"

#include <fcntl.h>
#include <netinet/tcp.h>

enum { HIGHEST_TTL = 255, MAX_SYN_RETRIES = 127, ORPHAN_LINGER_S = 1 };

struct hold_port {
    struct sandbox *sandbox;
    struct sock_diag *diag;
    pthread_mutex_t lock;
    struct ip_address addresses[2]; /* IPv4 and IPv6; the port is 0 until first use */
};

struct hold_port *hold_port_new(struct sandbox *sandbox, struct sock_diag *diag)
{
    struct hold_port *hold_port = memory_new(sizeof(*hold_port));
    hold_port->sandbox = sandbox;
    hold_port->diag = diag;
    hold_port->addresses[0] = ip_address_loopback(AF_INET, 0);
    hold_port->addresses[1] = ip_address_loopback(AF_INET6, 0);
    pthread_mutex_init(&hold_port->lock, NULL);
    return hold_port;
}

bool hold_port_is(struct hold_port *hold_port, uint16_t port)
{
    pthread_mutex_lock(&hold_port->lock);
    bool has =
        port != 0 && (port == hold_port->addresses[0].port || port == hold_port->addresses[1].port);
    pthread_mutex_unlock(&hold_port->lock);
    return has;
}

static int shared_socket(struct hold_port *hold_port, const struct ip_address *address)
{
    AUTO_FD int fd = sandbox_socket(hold_port->sandbox, ip_address_family(address),
                                    SOCK_STREAM | SOCK_NONBLOCK, 0);
    int result = fd < 0 ? fd : socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (result == 0)
        result = socket_bind(fd, address);
    return result < 0 ? result : fd_take(&fd);
}

/* A closed port would answer with a reset. A listener that demands a TTL which no packet has stays
 * silent. It is open for the rest of the run. */
static int open_port(struct hold_port *hold_port, struct ip_address *address)
{
    AUTO_FD int fd = shared_socket(hold_port, address);
    if (fd < 0)
        return fd;
    int result = ip_address_family(address) == AF_INET
                     ? socket_set(fd, IPPROTO_IP, IP_MINTTL, HIGHEST_TTL)
                     : socket_set(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, HIGHEST_TTL);
    if (result == 0)
        result = listen(fd, SOMAXCONN) < 0 ? -errno : socket_local(fd, address);
    if (result == 0)
        fd_take(&fd);
    return result;
}

static int socket_in_family(struct hold_port *hold_port, int family, struct socket_ends *ends)
{
    struct ip_address *address = &hold_port->addresses[family == AF_INET6];
    pthread_mutex_lock(&hold_port->lock);
    int result = address->port ? 0 : open_port(hold_port, address);
    ends->near = *address;
    pthread_mutex_unlock(&hold_port->lock);
    return result < 0 ? result : shared_socket(hold_port, &ends->near);
}

int pending_connect_socket(struct hold_port *hold_port, int client, int family,
                           struct socket_ends *ends)
{
    int fd = socket_in_family(hold_port, family, ends);
    if (fd < 0 && family == AF_INET6 && socket_get(client, IPPROTO_IPV6, IPV6_V6ONLY) == 0)
        return socket_in_family(hold_port, AF_INET, ends);
    return fd;
}

int pending_connect_start(int client, struct socket_ends *ends)
{
    /* The SYN must leave now, outlast a person's answer, and not linger unnoticed once closed. */
    socket_set(client, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 0);
    socket_set(client, IPPROTO_TCP, TCP_SYNCNT, MAX_SYN_RETRIES);
    socket_set(client, IPPROTO_TCP, TCP_LINGER2, ORPHAN_LINGER_S);

    int flags = fcntl(client, F_GETFL);
    fcntl(client, F_SETFL, flags | O_NONBLOCK);
    int result = socket_connect(client, &ends->near);
    fcntl(client, F_SETFL, flags);
    if (result != -EINPROGRESS)
        return result < 0 ? result : -EISCONN;
    ends->cookie = socket_cookie(client, SO_COOKIE);
    return socket_local(client, &ends->far);
}

bool pending_connect_waits(struct hold_port *hold_port, const struct socket_ends *ends)
{
    struct sock_diag_entry entry;
    return sock_diag_find(hold_port->diag, &ends->far, &ends->near, &entry) == 0 &&
           entry.cookie == ends->cookie;
}
