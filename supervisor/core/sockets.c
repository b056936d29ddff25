#include "supervisor/core/sockets.h"

#include <errno.h>
#include <netinet/tcp.h>

int socket_get(int fd, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof(value);
    return getsockopt(fd, level, name, &value, &size) < 0 ? -errno : value;
}

int socket_set(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value)) < 0 ? -errno : 0;
}

uint64_t socket_cookie(int fd, int name)
{
    uint64_t cookie = 0;
    socklen_t size = sizeof(cookie);
    return getsockopt(fd, SOL_SOCKET, name, &cookie, &size) < 0 ? 0 : cookie;
}

int socket_state(int fd)
{
    struct tcp_info info = { 0 };
    socklen_t size = sizeof(info);
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 ? -errno : info.tcpi_state;
}

bool socket_is_connecting(int fd)
{
    int state = socket_state(fd);
    return state == TCP_SYN_SENT || state == TCP_SYN_RECV;
}

int socket_local(int fd, struct ip_address *address)
{
    struct socket_name name = { .size = sizeof(name.v6) };
    if (getsockname(fd, &name.any, &name.size) < 0)
        return -errno;
    return ip_address_from_name(&name.any, name.size, address) ? 0 : -EAFNOSUPPORT;
}

int socket_peer(int fd, struct ip_address *address)
{
    struct socket_name name = { .size = sizeof(name.v6) };
    if (getpeername(fd, &name.any, &name.size) < 0)
        return -errno;
    return ip_address_from_name(&name.any, name.size, address) ? 0 : -EAFNOSUPPORT;
}

static int name_for(int fd, const struct ip_address *address, struct socket_name *name)
{
    int family = socket_get(fd, SOL_SOCKET, SO_DOMAIN);
    if (family != AF_INET6 && family != ip_address_family(address))
        return -EAFNOSUPPORT;
    *name = ip_address_name(address, family);
    return 0;
}

int socket_bind(int fd, const struct ip_address *address)
{
    struct socket_name name;
    int result = name_for(fd, address, &name);
    return result == 0 && bind(fd, &name.any, name.size) < 0 ? -errno : result;
}

int socket_connect(int fd, const struct ip_address *address)
{
    struct socket_name name;
    int result = name_for(fd, address, &name);
    return result == 0 && connect(fd, &name.any, name.size) < 0 ? -errno : result;
}

void socket_reset_on_close(int fd)
{
    struct linger at_once = { .l_onoff = 1, .l_linger = 0 };
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

void socket_abort(int fd)
{
    const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
    if (connect(fd, &nowhere, sizeof nowhere) < 0)
        shutdown(fd, SHUT_RDWR);
}

/* glibc's struct tcp_info ends before these fields, and the kernel's header clashes with glibc's.
 */
void socket_count_bytes(int fd, uint64_t *sent, uint64_t *received)
{
    enum { RECEIVED_AT = 16, SENT_AT = 25, RETRANSMITTED_AT = 26 };
    uint64_t info[RETRANSMITTED_AT + 1] = { 0 };
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, info, &(socklen_t){ sizeof info });
    *sent = info[SENT_AT] - info[RETRANSMITTED_AT];
    *received = info[RECEIVED_AT];
}
