#include "supervisor/net/dns/dns_server.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/core/sockets.h"
#include "supervisor/helpers/dns/dns_helper.h"
#include "supervisor/net/dns/record_lookup.h"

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
    struct record_resolver records;
    struct hash_table clients; /* by id */
    uint64_t last_id;
};

/* A TCP connection that the helper serves. */
struct dns_client {
    struct dns_server *server;
    uint64_t id;
    struct process *process;
    struct record_lookup *lookup; /* under way, or NULL */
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

static void client_free(void *data)
{
    struct dns_client *client = data;
    if (client->lookup)
        record_lookup_cancel(client->lookup);
    process_unref(client->process);
    free(client);
}

static void on_records(const struct buffer *reply, void *data)
{
    struct dns_client *client = data;
    client->lookup = NULL;
    helper_send(client->server->helper,
                reply ? (struct message){ DNS_RECORDS, client->id, buffer_text(reply),
                                          .size = reply->length }
                      : (struct message){ DNS_NO_RECORDS, .id = client->id });
}

static bool on_stream_message(struct dns_server *server, const struct message *message)
{
    struct dns_client *client = hash_table_get(&server->clients, &message->id, sizeof message->id);
    if (client && message->type == DNS_STREAM_CLOSED) {
        client_free(hash_table_remove(&server->clients, &message->id, sizeof message->id));
        return true;
    }
    struct record_query given, query = { 0 };
    if (!client || client->lookup || !message_copy(message, &given, sizeof given) ||
        (given.type != ns_t_srv && given.type != ns_t_txt) ||
        !memchr(given.name.text, 0, sizeof given.name.text) ||
        !host_name_clean(given.name.text, &query.name))
        return false;
    query.type = given.type;
    client->lookup =
        record_lookup_start(&server->records, client->process, &query, on_records, client);
    return true;
}

static bool on_question(const struct message *message, void *data)
{
    struct dns_server *server = data;
    if (message->type == DNS_RECORDS_OF || message->type == DNS_STREAM_CLOSED)
        return on_stream_message(server, message);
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
    hash_table_release(&server->clients, client_free);
    if (server->datagrams)
        socket_poll_set(server->datagrams, UV_READABLE);
}

struct dns_server *dns_server_new(struct launcher *launcher, const struct notices *notices,
                                  struct decider *decider, struct queue *queue,
                                  struct synthetic_ips *names)
{
    static const struct helper_handlers handlers = { on_question, on_failed,
                                                     "a look-up that was under way may fail" };
    struct dns_server *server = memory_new(sizeof(*server));
    server->loop = notices->loop;
    server->helper = helper_new(&dns_helper, launcher, notices, &handlers, server);
    server->decider = decider;
    server->names = names;
    server->records = (struct record_resolver){ notices->loop, decider, .queue = queue };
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

void dns_server_serve(struct dns_server *server, struct process *process, int fd)
{
    socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    uint64_t id = ++server->last_id;
    if (helper_send(server->helper, (struct message){ DNS_STREAM, id, .fds = { fd }, 1 }) < 0)
        return;
    struct dns_client *client = memory_new(sizeof *client);
    *client = (struct dns_client){ server, id, .process = process_ref(process) };
    hash_table_put(&server->clients, &id, sizeof id, client);
}

void dns_server_stop(struct dns_server *server)
{
    socket_poll_close(&server->datagrams);
    helper_stop(server->helper, 0);
    hash_table_release(&server->clients, client_free);
}
