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
    struct socket_poll *watch;    /* NULL where the run's own listener is on the host's loopback */
    struct socket_poll *watch_v6; /* only where it is forwarded */
    bool temporary;
};

struct publisher {
    struct net *net;
    bool automatic;
    size_t count;
    struct publish_setting ports[MAX_PORTS];
    struct published_port *listeners[MAX_PORTS];
};

struct inbound {
    struct net *net;
    int socket;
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

static bool find_server(struct net *net, uint16_t port, struct ip_address *server)
{
    *server = ip_address_loopback(AF_INET, port);
    if (loopback_owner(net->loopback, server) == OWNER_RUN)
        return true;
    *server = ip_address_loopback(AF_INET6, port);
    return loopback_owner(net->loopback, server) == OWNER_RUN;
}

bool publisher_run_listens(const struct publisher *publisher, uint16_t port)
{
    struct ip_address server;
    return find_server(publisher->net, port, &server);
}

static void accept_from(struct published_port *published, struct socket_poll *listener)
{
    struct net *net = published->net;
    int socket = accept4(socket_poll_fd(listener), NULL, NULL, SOCKET_FLAGS);
    if (socket < 0)
        return;
    struct ip_address server;
    if (net->connection_count >= net->max_connections ||
        !find_server(net, published->run_port, &server)) {
        reset_and_close(socket);
        return;
    }
    net->connection_count++;
    struct inbound inbound = { net, socket };
    int inner = sandbox_socket(net->deps.sandbox, ip_address_family(&server),
                               SOCK_STREAM | SOCK_NONBLOCK, 0);
    /* The postgres profile's server asks for its password unless a client is at 127.0.0.1. */
    struct ip_address source = ip_address_v4(INADDR_LOOPBACK + 1, 0);
    if (inner >= 0 && server.port == net->deps.sandbox->plan->database_port &&
        ip_address_family(&server) == AF_INET && socket_bind(inner, &source) < 0) {
        fd_close(&inner);
        inner = -EADDRNOTAVAIL;
    }
    dial_on(net->deps.loop, inner, &server, dialled, memory_copy(&inbound, sizeof(inbound)));
}

static void on_connection(void *data, int events)
{
    struct published_port *published = data;
    accept_from(published, published->watch);
}

static void on_connection_v6(void *data, int events)
{
    struct published_port *published = data;
    accept_from(published, published->watch_v6);
}

static int bind_loopback(int family, uint16_t host_port)
{
    struct ip_address address = ip_address_loopback(family, host_port);
    AUTO_FD int fd = socket(family, SOCK_STREAM | SOCKET_FLAGS, 0);
    int result = fd < 0 ? -errno : socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (result == 0)
        result = socket_bind(fd, &address);
    return result < 0 ? result : fd_take(&fd);
}

int publisher_bind(uint16_t host_port)
{
    return bind_loopback(AF_INET, host_port);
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
    loopback_note_published(published->net->loopback, address.port, true);
    published->watch =
        socket_poll_new(published->net->deps.loop, fd_take(&fd), on_connection, published);
    socket_poll_set(published->watch, UV_READABLE);
    return 0;
}

static int start_listening(struct published_port *published, uint16_t *host_port, int *bound)
{
    struct loopback *loopback = published->net->loopback;
    uint16_t own = published->run_port;
    if (loopback_is_shared(loopback) && (!*host_port || *host_port == own)) {
        *host_port = own;
        struct ip_address address = ip_address_loopback(AF_INET, own);
        return loopback_owner(loopback, &address) == OWNER_HOST ? -EADDRINUSE : 0;
    }
    if (*host_port || open_listener(published, &own, bound) < 0)
        return open_listener(published, host_port, bound);
    *host_port = own;
    return 0;
}

static int add_listener(struct publisher *publisher, struct publish_setting *port, int *bound)
{
    AUTO_FREE struct published_port *published = memory_new(sizeof *published);
    *published = (struct published_port){ .net = publisher->net, .run_port = port->run_port };
    int result = start_listening(published, &port->host_port, bound);
    if (result < 0)
        return result;
    publisher->listeners[publisher->count] = TAKE(published);
    publisher->ports[publisher->count++] = *port;
    return 0;
}

/* The index of a published port that gives what is wanted, or the count. */
static size_t find_published(const struct publisher *publisher, struct publish_setting wanted)
{
    size_t i = 0;
    while (i < publisher->count &&
           (publisher->ports[i].run_port != wanted.run_port ||
            (wanted.host_port && wanted.host_port != publisher->ports[i].host_port)))
        i++;
    return i;
}

bool publisher_has(const struct publisher *publisher, uint16_t run_port)
{
    return find_published(publisher, (struct publish_setting){ 0, run_port }) < publisher->count;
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
    size_t found = find_published(publisher, port);
    if (found < publisher->count) {
        publisher->listeners[found]->temporary = false;
        return 0;
    }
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

    AUTO_FREE char *text =
        string_format("the run's port %u is at 127.0.0.1:%u", port.run_port, port.host_port);
    if (wanted->host_port == 0)
        notices_announce(publisher->net->deps.notices, "publish", text);
    else
        audit_write_note(publisher->net->deps.writer, "publish", text);
    return 0;
}

void publisher_add_if_automatic(struct publisher *publisher, uint16_t port)
{
    struct error error;
    if (!publisher->automatic ||
        publisher_add(publisher, &(struct publish_setting){ 0, port }, -1, &error) == 0)
        return;
    publisher->automatic = publisher->count < MAX_PORTS;
    notices_announce(publisher->net->deps.notices, "publish", error.message);
}

static void note_forwarding(const struct publisher *publisher, uint16_t port, const char *state)
{
    AUTO_FREE char *text = string_format("the run's port %u is %s localhost:%u", port, state, port);
    audit_write_note(publisher->net->deps.writer, "publish", text);
}

/* A browser may try either address of localhost, so another's server on ::1 is in the way too. */
int publisher_forward(struct publisher *publisher, uint16_t port)
{
    struct publish_setting both = { port, port };
    if (loopback_is_shared(publisher->net->loopback) ||
        find_published(publisher, both) < publisher->count)
        return 0;
    AUTO_FD int v6 = bind_loopback(AF_INET6, port);
    if (v6 == -EADDRINUSE || (v6 >= 0 && listen(v6, SOMAXCONN) < 0))
        return -EADDRINUSE;
    int result =
        publisher->count < MAX_PORTS ? add_listener(publisher, &both, &(int){ -1 }) : -ENOSPC;
    if (result < 0)
        return result;
    struct published_port *published = publisher->listeners[publisher->count - 1];
    published->temporary = true;
    if (v6 >= 0) {
        published->watch_v6 =
            socket_poll_new(publisher->net->deps.loop, fd_take(&v6), on_connection_v6, published);
        socket_poll_set(published->watch_v6, UV_READABLE);
    }
    note_forwarding(publisher, port, "forwarded from");
    return 0;
}

static void stop_listening(struct published_port *published)
{
    socket_poll_close(&published->watch);
    socket_poll_close(&published->watch_v6);
}

void publisher_end_forwarding(struct publisher *publisher, uint16_t port)
{
    size_t at = find_published(publisher, (struct publish_setting){ port, port });
    if (at == publisher->count || !publisher->listeners[at]->temporary)
        return;
    stop_listening(publisher->listeners[at]);
    free(publisher->listeners[at]);
    publisher->count--;
    publisher->listeners[at] = publisher->listeners[publisher->count];
    publisher->ports[at] = publisher->ports[publisher->count];
    loopback_note_published(publisher->net->loopback, port, false);
    note_forwarding(publisher, port, "no longer forwarded from");
}

void publisher_stop(struct publisher *publisher)
{
    publisher->automatic = false;
    for (size_t i = 0; i < publisher->count; i++)
        stop_listening(publisher->listeners[i]);
}
