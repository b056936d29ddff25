#include "supervisor/net/connect/publish.h"

#include "share/base/memory.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/core/sockets.h"
#include "supervisor/net/connect/dial.h"
#include "supervisor/net/connect/net_state.h"

enum { MAX_PORTS = 64 };

struct published_port {
    struct net *net;
    uint16_t run_port;
    struct socket_poll *watch; /* NULL where the run's own listener is on the host's loopback */
};

struct publisher {
    struct net *net;
    atomic_bool automatic;
    size_t count;
    struct publish_setting ports[MAX_PORTS];
    struct published_port listeners[MAX_PORTS];
};

struct inbound {
    struct net *net;
    int socket;
};

struct new_listener {
    struct publisher *publisher;
    uint16_t port;
};

struct publisher *publisher_new(struct net *net)
{
    struct publisher *publisher = memory_new(sizeof(*publisher));
    publisher->net = net;
    return publisher;
}

const struct publish_setting *publisher_ports(const struct publisher *publisher, size_t *count)
{
    *count = publisher->count;
    return publisher->ports;
}

static void reset_and_close(int socket)
{
    socket_reset_on_close(socket);
    close(socket);
}

static void inbound_ended(const struct relay_end *end, void *data)
{
    struct net *net = data;
    net->connection_count--;
}

static void dialled(int socket, const struct ip_address *address, void *data)
{
    AUTO_FREE struct inbound *inbound = data;
    if (socket >= 0) {
        relay_link_start(inbound->net->relays, socket, inbound->socket, NULL, inbound_ended,
                         inbound->net);
        return;
    }
    inbound->net->connection_count--;
    reset_and_close(inbound->socket);
}

static bool find_server(struct published_port *published, struct ip_address *server)
{
    *server = ip_address_loopback(AF_INET, published->run_port);
    if (loopback_owner(published->net->loopback, server) == OWNER_RUN)
        return true;
    *server = ip_address_loopback(AF_INET6, published->run_port);
    return loopback_owner(published->net->loopback, server) == OWNER_RUN;
}

static void on_connection(void *data, int events)
{
    struct published_port *published = data;
    struct net *net = published->net;
    int socket = accept4(socket_poll_fd(published->watch), NULL, NULL, SOCKET_FLAGS);
    if (socket < 0)
        return;
    struct ip_address server;
    if (net->connection_count >= net->max_connections || !find_server(published, &server)) {
        reset_and_close(socket);
        return;
    }
    net->connection_count++;
    struct inbound inbound = { net, socket };
    int inner = sandbox_socket(net->deps.sandbox, ip_address_family(&server),
                               SOCK_STREAM | SOCK_NONBLOCK, 0);
    dial_on(net->deps.loop, inner, &server, dialled, memory_copy(&inbound, sizeof(inbound)));
}

int publisher_bind(uint16_t host_port)
{
    struct ip_address address = ip_address_loopback(AF_INET, host_port);
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
    int result = fd < 0 ? -errno : socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (result == 0)
        result = socket_bind(fd, &address);
    return result < 0 ? result : fd_take(&fd);
}

static bool is_bound_to(int socket, uint16_t host_port)
{
    struct ip_address local, wanted = ip_address_loopback(AF_INET, host_port);
    return socket >= 0 && socket_local(socket, &local) == 0 && ip_address_equal(&local, &wanted);
}

static int open_listener(struct published_port *published, uint16_t *host_port, int *bound)
{
    struct ip_address address = { 0 };
    AUTO_FD int fd = is_bound_to(*bound, *host_port) ? fd_take(bound) : publisher_bind(*host_port);
    int result = fd < 0 ? fd : listen(fd, SOMAXCONN) < 0 ? -errno : socket_local(fd, &address);
    if (result < 0)
        return result;
    *host_port = address.port;
    loopback_note_published(published->net->loopback, address.port);
    published->watch =
        socket_poll_new(published->net->deps.loop, fd_take(&fd), on_connection, published);
    socket_poll_set(published->watch, UV_READABLE);
    return 0;
}

static int add_listener(struct publisher *publisher, struct publish_setting *port, int *bound)
{
    struct published_port *published = &publisher->listeners[publisher->count];
    struct loopback *loopback = publisher->net->loopback;
    *published = (struct published_port){ publisher->net, port->run_port, NULL };
    if (!loopback_is_shared(loopback) || (port->host_port && port->host_port != port->run_port))
        return open_listener(published, &port->host_port, bound);
    port->host_port = port->run_port;
    struct ip_address address = ip_address_loopback(AF_INET, port->run_port);
    return loopback_owner(loopback, &address) == OWNER_HOST ? -EADDRINUSE : 0;
}

int publisher_add(struct publisher *publisher, const struct publish_setting *wanted, int bound,
                  struct error *error)
{
    AUTO_FD int socket = bound;
    struct publish_setting port = *wanted;
    if (port.run_port == 0) {
        publisher->automatic = true;
        return 0;
    }
    for (size_t i = 0; i < publisher->count; i++)
        if (publisher->ports[i].run_port == port.run_port &&
            (port.host_port == 0 || port.host_port == publisher->ports[i].host_port))
            return 0;
    if (publisher->count == MAX_PORTS)
        return error_message(error, ENOSPC, "cannot publish port %u: a run can publish %d ports",
                             port.run_port, MAX_PORTS);
    int result = add_listener(publisher, &port, &socket);
    if (result == -EADDRINUSE && port.host_port == port.run_port &&
        loopback_is_shared(publisher->net->loopback))
        return error_message(
            error, result,
            "cannot publish port %u: the host uses it, and in flat isolation the run "
            "shares the host's ports",
            port.run_port);
    if (result == -EADDRINUSE)
        return error_message(
            error, result,
            "cannot publish port %u: the host's port %u is in use; auto:%u takes a "
            "free one",
            port.run_port, port.host_port, port.run_port);
    if (result < 0)
        return error_errno(error, result, "cannot publish port %u on the host's port %u",
                           port.run_port, port.host_port);
    publisher->ports[publisher->count++] = port;
    AUTO_FREE char *text =
        string_format("the run's port %u is at 127.0.0.1:%u", port.run_port, port.host_port);
    if (wanted->host_port == 0)
        notices_announce(publisher->net->deps.notices, "publish", text);
    else
        audit_write_note(publisher->net->deps.writer, "publish", text);
    return 0;
}

static void publish_listener(void *data)
{
    AUTO_FREE struct new_listener *listener = data;
    struct publisher *publisher = listener->publisher;
    struct error error;
    if (!publisher->automatic ||
        publisher_add(publisher, &(struct publish_setting){ 0, listener->port }, -1, &error) == 0)
        return;
    publisher->automatic = publisher->count < MAX_PORTS;
    notices_announce(publisher->net->deps.notices, "publish", error.message);
}

void publisher_note_listener(struct publisher *publisher, uint16_t port)
{
    struct new_listener listener = { publisher, port };
    if (publisher->automatic && port != 0)
        loop_post(publisher->net->deps.loop, publish_listener,
                  memory_copy(&listener, sizeof(listener)));
}

void publisher_stop(struct publisher *publisher)
{
    publisher->automatic = false;
    for (size_t i = 0; i < publisher->count; i++)
        socket_poll_close(&publisher->listeners[i].watch);
}
