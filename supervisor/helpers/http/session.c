#include "supervisor/helpers/http/session.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/helpers/http/tls_socket.h"

#include <sys/epoll.h>
#include <sys/socket.h>

enum { HANDSHAKE_MS = 30000, LINGER_MS = 5000, ROUNDS_AT_ONCE = 32 };
enum { TLS_ALERT_RECORD = 0x15, TLS_HANDSHAKE_RECORD = 0x16 };

enum session_stage {
    STAGE_DIALLING,
    STAGE_LISTENING, /* for whichever end speaks first */
    STAGE_SERVER_TLS,
    STAGE_CLIENT_TLS,
    STAGE_RELAYING,
    STAGE_CLOSING,
    STAGE_CLOSED,
};

struct session {
    struct http_process *helper;
    uint64_t id;
    char *host;
    enum session_stage stage;
    int64_t deadline_ms; /* or 0 */
    struct tls_socket client;
    struct tls_socket server;
    struct tls_client hello;
    struct exchange exchange;
    bool optional; /* as in struct http_client */
    const struct host_credential *reported;
    bool client_stopped;
    bool hang_up_sent;
    bool redialled; /* for the current request */
    bool truncate;  /* how the server's side ended, to be passed on */
    bool reset;
};

/* Texts may be NULL. */
static void tell(struct session *session, enum http_message_type type, const char *method,
                 const char *path, const char *reason)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    buffer_add_format(&bytes, "%s%c%s%c%s", method ?: "", 0, path ?: "", 0, reason ?: "");
    channel_send(session->helper->supervisor,
                 (struct message){ type, session->id, bytes.data, .size = bytes.length });
}

static void ask(const char *method, const char *path, void *data)
{
    struct session *session = data;
    session->hang_up_sent = false;
    session->redialled = false;
    tell(session, HTTP_DECIDE, method, path, NULL);
}

static void refused(const char *method, const char *path, const char *reason, void *data)
{
    tell(data, HTTP_REFUSED, method, path, reason);
}

static const struct exchange_calls calls = { ask, refused };

static void set_deadline(struct session *session, int64_t after_ms)
{
    session->helper->timed -= session->deadline_ms != 0;
    session->deadline_ms = after_ms ? clock_steady_ms() + after_ms : 0;
    session->helper->timed += session->deadline_ms != 0;
}

static void enter(struct session *session, enum session_stage stage)
{
    session->stage = stage;
    set_deadline(session,
                 stage == STAGE_SERVER_TLS || stage == STAGE_CLIENT_TLS ? HANDSHAKE_MS : 0);
}

static bool watch(struct session *session, const struct tls_socket *socket, int operation)
{
    struct epoll_event event = {
        .events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
        .data.u64 = session->id | (socket == &session->client ? SESSION_CLIENT_EVENT : 0),
    };
    return epoll_ctl(session->helper->poller, operation, socket->fd, &event) == 0;
}

static void close_socket(struct session *session, struct tls_socket *socket, bool reset)
{
    /* The supervisor may not have closed its copy yet, and that would keep the events coming. */
    if (socket->fd >= 0)
        watch(session, socket, EPOLL_CTL_DEL);
    tls_socket_close(socket, reset);
}

static void start_closing(struct session *session)
{
    session->truncate = session->server.truncated;
    session->reset = session->server.reset;
    close_socket(session, &session->server, false);
    session->client.side.ending = true;
    enter(session, STAGE_CLOSING);
}

static void fail_upstream(struct session *session, const char *what, const char *why)
{
    /* A fatal handshake_failure alert, which needs no keys. */
    static const char alert[] = { TLS_ALERT_RECORD, 3, 3, 0, 2, 2, 40 };
    AUTO_FREE char *reason = string_format("%s: %s", what, why);
    refused("", "", reason, session);
    if (session->exchange.state == EXCHANGE_ALLOWED)
        exchange_refuse(&session->exchange, HTTP_STATUS_BAD_GATEWAY, reason);
    else if (session->stage == STAGE_SERVER_TLS)
        buffer_add(&session->client.side.out, alert, sizeof alert);
    close_socket(session, &session->server, false);
    start_closing(session);
}

static void start_server_tls(struct session *session)
{
    session->server.ssl = tls_connect(&session->helper->tls, session->server.fd, session->host);
    enter(session, session->server.ssl ? STAGE_SERVER_TLS : STAGE_CLOSED);
}

/* A server that greets in text, before it has been sent a byte, is not one that takes HTTP: ssh or
 * mail, say. An HTTP server's own 408 or alert, and HTTP/2's binary settings, are no greeting. */
static bool is_greeting(const char *bytes, size_t size)
{
    return bytes[0] > ' ' && bytes[0] < 0x7f && strncmp(bytes, "HTTP/", size) != 0;
}

static bool may_be_request(const char *bytes, size_t size)
{
    return bytes[0] >= 'A' && bytes[0] <= 'Z' && (size < 4 || memcmp(bytes, "SSH-", 4) != 0);
}

static void listen_to_both(struct session *session)
{
    char first[5];
    ssize_t size = recv(session->server.fd, first, sizeof first, MSG_PEEK);
    if (size > 0 && (session->optional || is_greeting(first, size))) {
        session->exchange.state = EXCHANGE_TUNNEL;
        enter(session, STAGE_RELAYING);
        return;
    }
    if (size >= 0 || errno != EAGAIN) {
        if (size > 0 && first[0] != 'H' && first[0] != TLS_ALERT_RECORD)
            refused("", "", "this host's requests are inspected, and it speaks no HTTP/1", session);
        start_closing(session);
        return;
    }
    size = recv(session->client.fd, first, sizeof first, MSG_PEEK);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0) {
        enter(session, STAGE_CLOSED);
    } else if (first[0] == TLS_HANDSHAKE_RECORD) {
        session->exchange.origin.confidential = true;
        start_server_tls(session);
    } else if (session->optional && !may_be_request(first, size)) {
        session->exchange.state = EXCHANGE_TUNNEL;
        enter(session, STAGE_RELAYING);
    } else if (size < 4 || memcmp(first, "SSH-", 4) != 0) {
        enter(session, STAGE_RELAYING);
    } else if (!session->deadline_ms) {
        set_deadline(session, HANDSHAKE_MS);
    }
}

/* The server comes first, so that its bad certificate fails the client's handshake too. */
static void handshake_with_server(struct session *session)
{
    const char *reason;
    int result = tls_socket_handshake(&session->server, &reason);
    if (result < 0) {
        fail_upstream(session, "TLS with the server failed", reason);
    } else if (result > 0 && session->client.ssl) {
        enter(session, STAGE_RELAYING);
    } else if (result > 0) {
        session->client.ssl =
            tls_accept(&session->helper->tls, session->client.fd, &session->hello);
        enter(session, session->client.ssl ? STAGE_CLIENT_TLS : STAGE_CLOSED);
    }
}

static void handshake_with_client(struct session *session)
{
    const char *reason;
    int result = tls_socket_handshake(&session->client, &reason);
    if (result < 0) {
        AUTO_FREE char *text = string_format(
            "TLS with the client failed (%s); it must trust the certificates in $SSL_CERT_FILE",
            reason);
        refused("", "", session->hello.fault ?: text, session);
    }
    if (result != 0)
        enter(session, result > 0 ? STAGE_RELAYING : STAGE_CLOSED);
}

static void report_credential(struct session *session)
{
    const struct host_credential *credential = session->exchange.outgoing.credential;
    if (!credential || credential == session->reported)
        return;
    session->reported = credential;
    struct http_credential_report report = { credential - session->helper->credentials.items,
                                             !session->exchange.origin.entitled };
    channel_send(session->helper->supervisor,
                 (struct message){ HTTP_CREDENTIAL, session->id, &report, .size = sizeof report });
}

/* Servers drop idle connections sooner than people answer. */
static void send_allowed(struct session *session)
{
    const struct http_side *server = &session->server.side;
    if (!server->ended && server->in.length == 0) {
        report_credential(session);
        exchange_send(&session->exchange);
    } else if (session->redialled) {
        fail_upstream(session, "cannot send the request", "the server has closed the connection");
    } else {
        session->redialled = true;
        close_socket(session, &session->server, false);
        enter(session, STAGE_DIALLING);
        tell(session, HTTP_REDIAL, NULL, NULL, NULL);
    }
}

static bool relay(struct session *session)
{
    struct tls_socket *client = &session->client;
    struct tls_socket *server = &session->server;
    struct exchange *exchange = &session->exchange;
    bool changed = tls_socket_read(client);
    changed |= tls_socket_read(server);
    if (exchange->state == EXCHANGE_ALLOWED) {
        send_allowed(session);
        return true;
    }
    while (exchange_advance(exchange))
        changed = true;
    changed |= tls_socket_write(server, !client->truncated);
    if (exchange->state == EXCHANGE_OVER || (server->reset && client->side.ending)) {
        start_closing(session);
        return true;
    }
    changed |= tls_socket_write(client, !server->truncated);
    if (client->write_failed || (client->reset && !client->side.in.length) ||
        (client->shut && server->shut))
        enter(session, STAGE_CLOSED);
    if (exchange->state == EXCHANGE_DECIDING && !session->hang_up_sent &&
        (session->client_stopped || client->side.ended)) {
        session->hang_up_sent = true;
        tell(session, HTTP_HANG_UP, NULL, NULL, NULL);
    }
    return changed;
}

/* Closing a socket with unread bytes resets it, and the client would lose the last response. */
static bool linger(struct session *session)
{
    struct tls_socket *client = &session->client;
    client->side.ending = !session->reset;
    bool changed = tls_socket_write(client, !session->truncate);
    changed |= tls_socket_read(client);
    buffer_release(&client->side.in);
    if (client->write_failed || (session->reset && !client->side.out.length) ||
        (client->shut && client->side.ended))
        enter(session, STAGE_CLOSED);
    else if (client->shut && !session->deadline_ms)
        set_deadline(session, LINGER_MS);
    return changed;
}

static bool step(struct session *session)
{
    enum session_stage stage = session->stage;
    bool changed = false;
    if (stage == STAGE_LISTENING)
        listen_to_both(session);
    else if (stage == STAGE_SERVER_TLS)
        handshake_with_server(session);
    else if (stage == STAGE_CLIENT_TLS)
        handshake_with_client(session);
    else if (stage == STAGE_RELAYING)
        changed = relay(session);
    else if (stage == STAGE_CLOSING)
        changed = linger(session);
    return changed || stage != session->stage;
}

static void finish(struct session *session)
{
    close_socket(session, &session->client, session->reset);
    close_socket(session, &session->server, false);
    tell(session, HTTP_CLOSED, NULL, NULL, NULL);
    hash_table_remove(&session->helper->sessions, &session->id, sizeof session->id);
    exchange_release(&session->exchange);
    free(session->host);
    free(session);
}

static void release_if_empty(struct buffer *buffer)
{
    if (buffer->length == 0)
        buffer_release(buffer);
}

void session_wake(struct session *session, bool client_stopped)
{
    session->client_stopped |= client_stopped;
    int rounds = 0;
    while (rounds < ROUNDS_AT_ONCE && step(session))
        rounds++;
    if (session->stage == STAGE_CLOSED) {
        finish(session);
    } else if (rounds == ROUNDS_AT_ONCE) {
        /* Others get their turn, and watching anew reports whatever is ready again. */
        watch(session, &session->client, EPOLL_CTL_MOD);
        watch(session, &session->server, EPOLL_CTL_MOD);
    } else {
        release_if_empty(&session->client.side.in);
        release_if_empty(&session->client.side.out);
        release_if_empty(&session->server.side.in);
        release_if_empty(&session->server.side.out);
    }
}

static void take_server(struct session *session, int fd)
{
    session->server.fd = fd;
    if (fd < 0 || !watch(session, &session->server, EPOLL_CTL_ADD))
        fail_upstream(session, "cannot send the request", "there is no connection to the server");
    else if (session->client.ssl)
        start_server_tls(session);
    else
        enter(session, session->redialled ? STAGE_RELAYING : STAGE_LISTENING);
}

void session_receive(struct session *session, struct message *message)
{
    bool deciding = session->exchange.state == EXCHANGE_DECIDING;
    if (message->type == HTTP_SERVER && session->stage == STAGE_DIALLING)
        take_server(session, message_take_fd(message, 0));
    else if (message->type == HTTP_ALLOW && deciding)
        exchange_allow(&session->exchange);
    else if (message->type == HTTP_DENY && deciding)
        exchange_refuse(&session->exchange, HTTP_STATUS_FORBIDDEN, message->bytes);

    session_wake(session, false);
}

void session_check_deadline(struct session *session, int64_t now_ms)
{
    if (!session->deadline_ms || now_ms < session->deadline_ms)
        return;
    if (session->stage == STAGE_SERVER_TLS || session->stage == STAGE_LISTENING)
        fail_upstream(session, "the handshake failed", "the server did not answer in 30 seconds");
    else
        enter(session, STAGE_CLOSED);
    session_wake(session, false);
}

void session_open(struct http_process *helper, uint64_t id, const struct http_client *client,
                  int fd)
{
    struct session *session = memory_new(sizeof *session);
    session->helper = helper;
    session->id = id;
    session->host = string_copy(client->host);
    session->optional = client->optional;
    session->hello.host = session->host;
    session->client.fd = fd;
    session->server.fd = -1;
    session->exchange = (struct exchange){
        .origin = { session->host, &helper->secrets, client->local, &helper->credentials,
                    client->port, client->entitled },
        .client = &session->client.side,
        .server = &session->server.side,
        .calls = &calls,
        .data = session,
    };
    exchange_start(&session->exchange);
    hash_table_put(&helper->sessions, &id, sizeof id, session);
    if (!watch(session, &session->client, EPOLL_CTL_ADD))
        finish(session);
}
