#include "supervisor/net/publish.h"

#include "share/base/memory.h"
#include "supervisor/net/connect/dial.h"
#include "supervisor/net/net_internal.h"
#include "supervisor/net/socket_poll.h"
#include "supervisor/net/sockets.h"

enum { MAX_PORTS = 64 };

struct door {
    struct net *net;
    uint16_t run_port;
    struct watch *watch; /* NULL where the run's own listener is on the host's loopback */
};

struct publisher {
    struct net *net;
    atomic_bool automatic;
    size_t count;
    struct publish_setting ports[MAX_PORTS];
    struct door doors[MAX_PORTS];
};

struct visitor {
    struct net *net;
    int socket;
};

struct news {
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

static void turn_away(int socket)
{
    socket_spoil(socket);
    close(socket);
}

static void visit_ended(const struct relay_report *report, void *data)
{
    struct net *net = data;
    net->connection_count--;
}

static void dialled(int socket, const struct address *address, void *data)
{
    AUTO_FREE struct visitor *visitor = data;
    if (socket >= 0) {
        relay_start(visitor->net->relays, socket, visitor->socket, NULL, visit_ended, visitor->net);
        return;
    }
    visitor->net->connection_count--;
    turn_away(visitor->socket);
}

static bool find_server(struct door *door, struct address *server)
{
    *server = address_loopback(AF_INET, door->run_port);
    if (loopback_owner(door->net->loopback, server) == OWNER_RUN)
        return true;
    *server = address_loopback(AF_INET6, door->run_port);
    return loopback_owner(door->net->loopback, server) == OWNER_RUN;
}

static void knocked(void *data, int events)
{
    struct door *door = data;
    struct net *net = door->net;
    int socket = accept4(watch_fd(door->watch), NULL, NULL, SOCKET_FLAGS);
    if (socket < 0)
        return;
    struct address server;
    if (net->connection_count >= net->most_connections || !find_server(door, &server)) {
        turn_away(socket);
        return;
    }
    net->connection_count++;
    struct visitor visitor = { net, socket };
    int inner = sandbox_socket(net->parts->sandbox, address_family(&server),
                               SOCK_STREAM | SOCK_NONBLOCK, 0);
    dial_on(net->parts->loop, inner, &server, dialled, memory_copy(&visitor, sizeof(visitor)));
}

static int open_door(struct door *door, uint16_t *host_port)
{
    struct address address = address_loopback(AF_INET, *host_port);
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
    int result = fd < 0 ? -errno : socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (result == 0)
        result = socket_bind(fd, &address);
    if (result == 0)
        result = listen(fd, SOMAXCONN) < 0 ? -errno : socket_local(fd, &address);
    if (result < 0)
        return result;
    *host_port = address.port;
    loopback_note_published(door->net->loopback, address.port);
    door->watch = watch_new(door->net->parts->loop, fd_take(&fd), knocked, door);
    watch_set(door->watch, UV_READABLE);
    return 0;
}

static int add_door(struct publisher *publisher, struct publish_setting *port)
{
    struct door *door = &publisher->doors[publisher->count];
    struct loopback *loopback = publisher->net->loopback;
    *door = (struct door){ publisher->net, port->run_port, NULL };
    if (!loopback_is_shared(loopback) || (port->host_port && port->host_port != port->run_port))
        return open_door(door, &port->host_port);
    port->host_port = port->run_port;
    struct address address = address_loopback(AF_INET, port->run_port);
    return loopback_owner(loopback, &address) == OWNER_HOST ? -EADDRINUSE : 0;
}

int publisher_add(struct publisher *publisher, const struct publish_setting *wanted,
                  struct error *error)
{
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
    int result = add_door(publisher, &port);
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
        run_announce(publisher->net->parts, "publish", text);
    else
        audit_write_note(publisher->net->parts->writer, "publish", text);
    return 0;
}

static void publish_listener(void *data)
{
    AUTO_FREE struct news *news = data;
    struct publisher *publisher = news->publisher;
    struct error error;
    if (!publisher->automatic ||
        publisher_add(publisher, &(struct publish_setting){ 0, news->port }, &error) == 0)
        return;
    publisher->automatic = publisher->count < MAX_PORTS;
    run_announce(publisher->net->parts, "publish", error.message);
}

void publisher_note_listener(struct publisher *publisher, uint16_t port)
{
    struct news news = { publisher, port };
    if (publisher->automatic && port != 0)
        loop_post(publisher->net->parts->post, publish_listener, memory_copy(&news, sizeof(news)));
}

void publisher_stop(struct publisher *publisher)
{
    publisher->automatic = false;
    for (size_t i = 0; i < publisher->count; i++)
        watch_close(&publisher->doors[i].watch);
}
