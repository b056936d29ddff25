/* Each call works on the broker's own copy of the socket and of the address, so another thread can
 * swap neither after they were judged. */
#include "supervisor/broker/calls/socket_calls.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "supervisor/broker/calls/agent_exec.h"
#include "supervisor/broker/calls/unix_socket.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/core/sockets.h"
#include "supervisor/net/connect/connection.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <string.h>

struct socket_call {
    struct call *call;
    struct net *net;
    int fd;
    int domain;
    bool tcp;
    union {
        struct sockaddr any;
        struct sockaddr_un un;
        struct sockaddr_nl netlink;
        struct sockaddr_storage storage;
    };
    socklen_t size;
};

#define AUTO_SOCKET_CALL AUTO(socket_call_release)

static void socket_call_release(struct socket_call *socket)
{
    fd_close(&socket->fd);
}

static int fail_out_of_reach(struct call *call)
{
    if (!atomic_exchange(&call->deps->net->told_of_lost_sockets, true))
        notices_announce(call->deps->notices, "kernel",
                         "a program's main thread has exited before its other threads, which "
                         "cannot connect or listen after that; this needs Linux 6.9 or later");
    return -EOPNOTSUPP;
}

static int take_socket(struct call *call, struct socket_call *socket)
{
    socket->call = call;
    socket->net = call->deps->net;
    socket->fd = process_take_fd(call->process, (int)call->args[0]);
    socket->domain = socket->fd < 0 ? socket->fd : socket_get(socket->fd, SOL_SOCKET, SO_DOMAIN);
    if (socket->domain == -EBADF && socket->fd >= 0 && process_leader_has_ended(call->process))
        return fail_out_of_reach(call);
    if (socket->domain < 0)
        return socket->domain;
    socket->tcp = (socket->domain == AF_INET || socket->domain == AF_INET6) &&
                  socket_get(socket->fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM &&
                  socket_get(socket->fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP;
    return 0;
}

static int take_socket_and_address(struct call *call, struct socket_call *socket)
{
    int result = take_socket(call, socket);
    socket->size = call->args[2];
    if (result == 0 && socket->size > sizeof(socket->storage))
        return -EINVAL;
    if (result == 0 && socket->size > 0)
        return call_read(call, call->args[1], &socket->storage, socket->size);
    return result;
}

/* A socket of the host's network can reach a run with namespaces over an allowed Unix socket. */
static bool may_have_address(const struct socket_call *socket)
{
    struct loopback *loopback = socket->net->loopback;
    if (socket->domain == AF_NETLINK)
        return socket_get(socket->fd, SOL_SOCKET, SO_PROTOCOL) == NETLINK_ROUTE ||
               loopback_confines(loopback, socket->fd);
    return loopback_is_shared(loopback) ? socket->tcp : loopback_confines(loopback, socket->fd);
}

static int read_ip_address(const struct socket_call *socket, struct ip_address *address)
{
    if (socket->size < (socket->domain == AF_INET ? sizeof(struct sockaddr_in)
                                                  : offsetof(struct sockaddr_in6, sin6_scope_id)))
        return -EINVAL;
    if (socket->any.sa_family != socket->domain)
        return -EAFNOSUPPORT;
    return ip_address_from_name(&socket->any, socket->size, address) ? 0 : -EINVAL;
}

/* A connect that is interrupted goes on in the kernel, and the restarted call then waits for it. */
static int connect_blocking(struct socket_call *socket, const struct sockaddr *name, socklen_t size)
{
    int result = call_block_begin(socket->call);
    if (result < 0)
        return result;
    result = connect(socket->fd, name, size) < 0 ? -errno : 0;
    int interruption = call_block_end(socket->call);
    if (result != -EINTR)
        return result;
    return interruption < 0 ? interruption : CALL_AGAIN;
}

static int connect_to(struct socket_call *socket, const struct ip_address *address)
{
    struct socket_name name = ip_address_name(address, socket->domain);
    return connect_blocking(socket, &name.any, name.size);
}

static int take_failure(const struct socket_call *socket)
{
    int failure = peer_names_take_failure(socket->net->peers, socket_cookie(socket->fd, SO_COOKIE));
    if (failure < 0)
        socket_get(socket->fd, SOL_SOCKET, SO_ERROR);
    return failure;
}

/* On a socket that is connecting or connected, connect ignores its address: it waits, or says how
 * things stand. Should the socket have been closed meanwhile, port 0 leads nowhere. */
static int await_connection(struct socket_call *socket)
{
    struct ip_address nowhere = ip_address_loopback(socket->domain, 0);
    int result = connect_to(socket, &nowhere);
    bool failed = result < 0 && result > CALL_RESTART && !socket_is_connecting(socket->fd);
    int failure = failed ? take_failure(socket) : 0;
    return failure < 0 ? failure : result;
}

static int connect_by_relay(struct socket_call *socket, struct connect_order *order)
{
    struct call *call = socket->call;
    order->process = call->process;
    order->socket = socket->fd;
    order->number = (int)call->args[0];
    int result = connection_open(socket->net, order);
    if (result < 0)
        return result;
    if (fcntl(socket->fd, F_GETFL) & O_NONBLOCK)
        return -EINPROGRESS;
    result = await_connection(socket);
    return result == -EALREADY ? -EINPROGRESS : result; /* SO_SNDTIMEO has run out */
}

static bool is_allowed_by_rule(struct call *call, const struct request *request)
{
    AUTO_RULING struct ruling ruling = { 0 };
    decide(call->deps->decider, call->process, request, &ruling);
    return ruling.decision.verdict == VERDICT_ALLOW && ruling.by == BY_RULE;
}

static uint64_t attempt_key(struct call *call, const struct request *request, bool v6)
{
    AUTO_FREE char *text = string_format("%d %d %s", v6, call->tid, request->target);
    return keyed_hash(text, strlen(text));
}

/* A refused client goes on to the name's address in the other family. That is one attempt, and is
 * recorded once. */
static int authorise_attempt(struct call *call, const struct request *request, bool v6,
                             struct ruling *ruling)
{
    atomic_ullong *retries = call->broker->expected_retries;
    size_t slots = COUNT_OF(call->broker->expected_retries);
    uint64_t key = attempt_key(call, request, v6);
    if (atomic_exchange(&retries[key % slots], 0) == key) {
        AUTO_RULING struct ruling again = { 0 };
        decide(call->deps->decider, call->process, request, &again);
        if (again.decision.verdict == VERDICT_DENY)
            return -EACCES;
    }
    int result = call_authorise(call, request, ruling);
    if (result == -EACCES) {
        key = attempt_key(call, request, !v6);
        retries[key % slots] = key;
    }
    return result;
}

static int connect_out(struct socket_call *socket, const struct ip_address *address,
                       const char *host, bool worth_asking)
{
    struct call *call = socket->call;
    AUTO_FREE char *target = host_and_port(host, address->port);
    struct request request = { .kind = KIND_CONNECT, .op = OP_CONNECT, .target = target };
    if (!worth_asking && !is_allowed_by_rule(call, &request))
        return -ECONNREFUSED;
    AUTO_RULING struct ruling ruling = { 0 };
    int result = authorise_attempt(call, &request, ip_address_family(address) == AF_INET6, &ruling);
    if (result < 0)
        return result;
    struct connect_order order = {
        .asked = *address, .host = host, .request = &request, .ruling = &ruling
    };
    return connect_by_relay(socket, &order);
}

static int connect_to_loopback(struct socket_call *socket, const struct ip_address *asked)
{
    struct ip_address address = *asked;
    enum listener_owner owner = loopback_owner(socket->net->loopback, &address);
    /* With this the SYN would wait for the first write, when someone else may be listening. */
    socket_set(socket->fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 0);
    if (owner == OWNER_RUN)
        return connect_to(socket, &address);
    if (owner == OWNER_NOBODY)
        return -ECONNREFUSED;
    struct ip_address usual = ip_address_loopback(ip_address_family(asked), 0);
    struct ip_text text = ip_address_text(asked);
    return connect_out(socket, asked, ip_address_same_ip(asked, &usual) ? "localhost" : text.text,
                       owner == OWNER_HOST);
}

static int connect_tcp(struct socket_call *socket)
{
    struct net *net = socket->net;
    if (socket_state(socket->fd) != TCP_CLOSE)
        return await_connection(socket);
    struct ip_address address;
    int result = take_failure(socket);
    if (result < 0 || (result = read_ip_address(socket, &address)) < 0)
        return result;
    peer_names_forget(net->peers, socket_cookie(socket->fd, SO_COOKIE));
    if (ip_address_family(&address) != socket->domain &&
        socket_get(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY) == 1)
        return -ENETUNREACH;
    if (address.port == 0)
        return -ECONNREFUSED;
    if (ip_address_is_any(&address))
        address = ip_address_loopback(ip_address_family(&address), address.port);

    struct ip_address dns_server = dns_server_address();
    struct host_name name;
    if (ip_address_equal(&address, &dns_server))
        return connect_by_relay(socket, &(struct connect_order){ .asked = address });
    if (loopback_covers(net->loopback, &address))
        return connect_to_loopback(socket, &address);
    if (synthetic_ip_find(net->names, &address, &name))
        return connect_out(socket, &address, name.text, true);
    if (is_synthetic_ip(&address))
        return -EHOSTUNREACH;
    return connect_out(socket, &address, ip_address_text(&address).text, true);
}

int serve_connect(struct call *call)
{
    AUTO_SOCKET_CALL struct socket_call socket = { .fd = -1 };
    int result = take_socket_and_address(call, &socket);
    if (result < 0)
        return result;
    if (socket.domain == AF_UNIX)
        return unix_connect(call, socket.fd, &socket.un, socket.size);
    if (!may_have_address(&socket))
        return -EACCES;
    /* Any netlink peer but the kernel takes a capability, which the broker may have there. */
    if (socket.domain == AF_NETLINK && (socket.netlink.nl_pid || socket.netlink.nl_groups))
        return -EPERM;
    if (socket.tcp && socket.size < sizeof(sa_family_t))
        return -EINVAL;
    if (socket.tcp && socket.any.sa_family != AF_UNSPEC)
        return connect_tcp(&socket);
    if (socket.tcp)
        peer_names_forget(socket.net->peers, socket_cookie(socket.fd, SO_COOKIE));
    return connect_blocking(&socket, &socket.any, socket.size);
}

int serve_bind(struct call *call)
{
    AUTO_SOCKET_CALL struct socket_call socket = { .fd = -1 };
    int result = take_socket_and_address(call, &socket);
    if (result < 0)
        return result;
    if (socket.domain == AF_UNIX)
        return unix_bind(call, socket.fd, &socket.un, socket.size);
    if (!may_have_address(&socket))
        return -EACCES;
    if (!socket.tcp)
        return bind(socket.fd, &socket.any, socket.size) < 0 ? -errno : 0;

    /* Old programs leave the family out of a wildcard address, and the kernel lets them. */
    struct sockaddr_in *v4 = (struct sockaddr_in *)&socket.storage;
    if (socket.domain == AF_INET && v4->sin_family == AF_UNSPEC && !v4->sin_addr.s_addr)
        v4->sin_family = AF_INET;
    struct ip_address address;
    result = read_ip_address(&socket, &address);
    if (result == 0 && agent_exec_opens_inspector(call, address.port))
        return -EACCES;
    if (result == 0)
        server_watch_note_bind(socket.net->servers, address.port);
    return result < 0 ? result : loopback_bind(socket.net->loopback, socket.fd, address);
}

int serve_listen(struct call *call)
{
    AUTO_SOCKET_CALL struct socket_call socket = { .fd = -1 };
    int backlog = (int)call->args[1];
    int result = take_socket(call, &socket);
    if (result < 0)
        return result;
    /* A client of a Unix socket learns who called listen, so where it is safe the caller does. */
    if (socket.domain == AF_UNIX && !loopback_is_shared(socket.net->loopback))
        return CALL_CONTINUE;
    if (socket.domain != AF_UNIX && !may_have_address(&socket))
        return -EACCES;
    if (!socket.tcp)
        return listen(socket.fd, backlog) < 0 ? -errno : 0;
    struct ip_address address;
    result = loopback_listen(socket.net->loopback, socket.fd, backlog);
    if (result == 0 && socket_local(socket.fd, &address) == 0)
        server_watch_note_listen(socket.net->servers, address.port);
    return result;
}

/* Writes as much of a value as fits, and then its length: the whole of that, or what was written.
 */
static int give_value(struct call *call, uint64_t value_at, uint64_t size_at, const void *value,
                      int size, bool whole_size)
{
    int room;
    int result = call_read(call, size_at, &room, sizeof(room));
    if (result < 0 || room < 0)
        return result < 0 ? result : -EINVAL;
    int written = room < size ? room : size;
    if (written > 0 && (result = call_write(call, value_at, value, written)) < 0)
        return result;
    return call_write(call, size_at, whole_size ? &size : &written, sizeof(size));
}

/* These two only read a socket's state, so the kernel may answer whenever we have nothing to add.
 */
int serve_getpeername(struct call *call)
{
    AUTO_SOCKET_CALL struct socket_call socket = { .fd = -1 };
    struct ip_address address;
    if (take_socket(call, &socket) < 0 || !socket.tcp || socket_peer(socket.fd, &address) < 0 ||
        !peer_names_find(socket.net->peers, socket_cookie(socket.fd, SO_COOKIE), &address))
        return CALL_CONTINUE;
    struct socket_name name = ip_address_name(&address, socket.domain);
    return give_value(call, call->args[1], call->args[2], &name.v6, name.size, true);
}

int serve_socket_error(struct call *call)
{
    AUTO_SOCKET_CALL struct socket_call socket = { .fd = -1 };
    if (take_socket(call, &socket) < 0 || !socket.tcp || socket_state(socket.fd) != TCP_CLOSE)
        return CALL_CONTINUE;
    int code = -take_failure(&socket);
    if (code == 0)
        return CALL_CONTINUE;
    return give_value(call, call->args[3], call->args[4], &code, sizeof(code), false);
}
