#include "supervisor/net/dns/dns_server.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/core/sockets.h"
#include "supervisor/helpers/dns/dns_helper.h"

#include <arpa/nameser.h>
#include <fcntl.h>
#include <netinet/tcp.h>

enum { RECEIVE_BUFFER = 4 << 20 };

struct dns_server {
    uv_loop_t *loop;
    struct helper *helper;
    struct decider *decider;
    struct synthetic_ips *names;
    struct socket_poll *datagrams; /* watched while no helper has the socket */
};

struct ip_address dns_server_address(void)
{
    return ip_address_v4(0x7f000035, NS_DEFAULTPORT);
}

bool dns_fixed_address(const struct settings *settings, const char *name,
                       struct ip_address *address)
{
    for (size_t i = 0; i < settings->host_count; i++)
        if (strcasecmp(settings->hosts[i].name, name) == 0)
            return ip_address_parse(settings->hosts[i].address, address);
    return false;
}

struct ip_address dns_address_of(struct synthetic_ips *names, const struct settings *settings,
                                 const char *name, int family)
{
    struct ip_address fixed;
    if (host_name_is_local(name) && !dns_fixed_address(settings, name, &fixed))
        return ip_address_loopback(family, 0);
    return synthetic_ip_assign(names, name, family);
}

static void answer(struct dns_server *server, const void *bytes, size_t size)
{
    helper_send(server->helper, (struct message){ DNS_ANSWER, .bytes = bytes, .size = size });
}

static bool on_question(const struct message *message, void *data)
{
    struct dns_server *server = data;
    struct host_name name = { "" };
    struct ip_address address;
    if (message->type == DNS_NAME_OF && message_copy(message, &address, sizeof address)) {
        synthetic_ip_find(server->names, &address, &name);
        answer(server, name.text, strlen(name.text));
        return true;
    }
    if (message->type != DNS_ADDRESS_OF || (message->id != AF_INET && message->id != AF_INET6) ||
        !host_name_clean(message->bytes, &name))
        return false;
    struct policy *policy = decider_policy(server->decider);
    address = dns_address_of(server->names, policy_settings(policy), name.text, (int)message->id);
    policy_unref(policy);
    answer(server, &address, sizeof address);
    return true;
}

static void on_failed(void *data)
{
    struct dns_server *server = data;
    if (server->datagrams)
        socket_poll_set(server->datagrams, UV_READABLE);
}

struct dns_server *dns_server_new(struct launcher *launcher, const struct notices *notices,
                                  struct decider *decider, struct synthetic_ips *names)
{
    static const struct helper_handlers handlers = { on_question, on_failed,
                                                     "a look-up that was under way may fail" };
    struct dns_server *server = memory_new(sizeof(*server));
    server->loop = notices->loop;
    server->helper = helper_new(&dns_helper, launcher, notices, &handlers, server);
    server->decider = decider;
    server->names = names;
    return server;
}

/* If no helper can be started the socket is closed, so that look-ups fail at once. */
static void on_first_datagram(void *data, int events)
{
    struct dns_server *server = data;
    int copy = fcntl(socket_poll_fd(server->datagrams), F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    socket_poll_set(server->datagrams, 0);
    if (helper_send(server->helper, (struct message){ DNS_DATAGRAMS, .fds = { copy }, 1 }) < 0)
        socket_poll_close(&server->datagrams);
}

int dns_server_listen(struct dns_server *server, struct sandbox *sandbox, struct error *error)
{
    struct ip_address address = dns_server_address();
    AUTO_FD int fd = sandbox_socket(sandbox, AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    int result = fd < 0 ? fd : socket_bind(fd, &address);
    if (result < 0)
        return error_errno(error, result, "cannot start the run's resolver");

    /* A dropped query costs its sender a timeout of seconds. */
    socket_set(fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
    server->datagrams = socket_poll_new(server->loop, fd_take(&fd), on_first_datagram, server);
    socket_poll_set(server->datagrams, UV_READABLE);
    return 0;
}

void dns_server_serve(struct dns_server *server, int fd)
{
    socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    helper_send(server->helper, (struct message){ DNS_STREAM, .fds = { fd }, 1 });
}

void dns_server_stop(struct dns_server *server)
{
    socket_poll_close(&server->datagrams);
    helper_stop(server->helper, 0);
}
