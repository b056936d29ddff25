#include "supervisor/net/connect/connection.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/core/sockets.h"
#include "supervisor/net/connect/dial.h"
#include "supervisor/net/connect/upstream.h"
#include "supervisor/net/inspect/inspect.h"

/* It has three stages: upstream reaches the server, dial completes the client's connect, and relay
 * carries the bytes. */
struct connection {
    LIST_ENTRY(connection) link;
    struct net *net;
    struct destination to;
    int number;
    uint64_t serial;
    uint64_t event;
    int64_t started_ms;
    bool inspected;
    bool optional;        /* and only for a credential from the user's files */
    bool by_person;       /* a person's answer allowed it */
    bool entitled;        /* to such a credential */
    bool only_local;      /* it takes the place of one that was local */
    bool address_allowed; /* by a rule, which it then depends on */

    int inner; /* the socket at the hold port, until it is connected */
    struct upstream_result reached;
    struct upstream *upstream;
    struct dial *dial;
    struct relayed *relay;
    bool closing; /* its relay has been aborted */
};

static void finish(struct connection *connection, const struct relay_report *report)
{
    struct net *net = connection->net;
    const char *address = connection->reached.address.text;
    struct audit_outcome outcome = {
        .result = report->result,
        .duration_ms = clock_steady_ms() - connection->started_ms,
        .address = address[0] ? address : NULL,
        .bytes_out = report->bytes_out,
        .bytes_in = report->bytes_in,
    };
    if (connection->event)
        audit_write_outcome(net->deps.writer, connection->event, &outcome);
    peer_names_end(net->peers, connection->to.ends.cookie, connection->serial, 0);
    LIST_REMOVE(connection, link);
    net->connection_count--;
    fd_close(&connection->inner);
    fd_close(&connection->reached.socket);

    process_unref(connection->to.process);
    request_free(connection->to.request);
    free(connection->to.host);
    free(connection);
}

static bool client_waits(struct connection *connection)
{
    struct net *net = connection->net;
    return peer_names_is_current(net->peers, connection->to.ends.cookie, connection->serial) &&
           pending_connect_waits(loopback_hold_port(net->loopback), &connection->to.ends);
}

/* The supervisor keeps no copy of the client's socket, which would stay in the client's epoll sets
 * after a close. Where the descriptor has moved since, a reset has to tell it. */
static void wake_client(struct connection *connection)
{
    AUTO_FD int client = process_take_fd(connection->to.process, connection->number);
    if (client >= 0 && socket_cookie(client, SO_COOKIE) == connection->to.ends.cookie) {
        shutdown(client, SHUT_RDWR);
    } else if (connection->inner >= 0) {
        socket_reset_on_close(connection->inner);
        socket_connect(connection->inner, &connection->to.ends.far);
    }
}

static void fail(struct connection *connection, int result)
{
    if (connection->upstream)
        upstream_cancel(connection->upstream);
    if (connection->dial)
        dial_cancel(connection->dial);
    if (client_waits(connection)) {
        peer_names_end(connection->net->peers, connection->to.ends.cookie, connection->serial,
                       result);
        wake_client(connection);
    }
    finish(connection, &(struct relay_report){ .result = result });
}

static void refuse(struct connection *connection, const char *host, const char *reason)
{
    AUTO_FREE char *target =
        host_and_port(host ? host : connection->to.host, connection->to.asked.port);
    struct request request = { .kind = KIND_CONNECT, .op = OP_CONNECT, .target = target };
    struct ruling ruling = { .by = BY_DEFAULT };
    snprintf(ruling.reason, sizeof(ruling.reason), "%s", reason);
    decide_record_refused(connection->net->deps.decider, connection->to.process, &request, &ruling);
}

static void relay_ended(const struct relay_end *end, void *data)
{
    struct connection *connection = data;
    if (end->refusal[0])
        refuse(connection, end->other_host.text[0] ? end->other_host.text : NULL, end->refusal);
    finish(connection, &end->report);
}

/* Whether it has reached a server on this machine because the name or a `host` line says so, and
 * not because of a DNS answer. */
static bool is_local(const struct connection *connection)
{
    struct net *net = connection->net;
    const struct destination *to = &connection->to;
    struct ip_address address;
    struct policy *policy = decider_policy(net->deps.decider);
    bool meant = host_name_is_loopback(to->host) ||
                 dns_fixed_address(policy_settings(policy), to->host, &address);
    policy_unref(policy);
    if (!meant || connection->reached.proxy ||
        !ip_address_parse(connection->reached.address.text, &address))
        return false;
    address.port = to->asked.port;
    return loopback_reaches_host(net->loopback, address);
}

/* The relay's host check then reads what the HTTP helper sends, so that no path to the server is
 * unchecked. */
static int hand_to_inspector(struct connection *connection, int client)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0, pair) < 0) {
        fd_close(&client);
        return -errno;
    }
    struct http_client about = { .port = connection->to.asked.port,
                                 .local = is_local(connection),
                                 .optional = connection->optional,
                                 .entitled = connection->entitled };
    snprintf(about.host, sizeof about.host, "%s", connection->to.host);
    inspector_take(connection->net->deps.inspector, connection->to.process, &about, client,
                   pair[0]);
    return pair[1];
}

static bool must_inspect(const struct policy *policy, const char *host)
{
    AUTO_STRINGS struct string_list spellings = { 0 };
    host_name_add_policy_spellings(host, &spellings);
    for (size_t i = 0; i < spellings.count; i++)
        if (policy_inspects(policy, spellings.items[i]))
            return true;
    return false;
}

/* `allow connect *`, a shipped profile and --on-ask allow say nothing of the user's logins. */
static bool is_entitled(const struct connection *connection, const struct policy *policy)
{
    return connection->by_person || policy_user_allows_host(policy, connection->to.request);
}

static bool starts_inspection(struct connection *connection, const struct policy *policy)
{
    const struct destination *to = &connection->to;
    bool required = must_inspect(policy, to->host);
    bool has_credential = inspector_has_credential(connection->net->deps.inspector, to->process,
                                                   to->host, to->asked.port);
    connection->optional = has_credential && !required;
    connection->entitled = has_credential && is_entitled(connection, policy);
    return required || has_credential;
}

static void start_relay(struct connection *connection, int inner)
{
    struct net *net = connection->net;
    struct policy *policy = decider_policy(net->deps.decider);
    bool hand_over = !connection->inspected && starts_inspection(connection, policy);
    connection->inspected |= hand_over;
    policy_unref(policy);
    if (hand_over && (inner = hand_to_inspector(connection, inner)) < 0) {
        fail(connection, inner);
        return;
    }
    const struct upstream_result *reached = &connection->reached;
    struct relay_check check = { connection->to.host, connection->to.asked,
                                 reached->wants_urls ? reached->proxy->headers : NULL };
    connection->relay = relay_link_start(net->relays, inner, fd_take(&connection->reached.socket),
                                         &check, relay_ended, connection);
}

static void on_client_connected(int socket, const struct ip_address *address, void *data)
{
    struct connection *connection = data;
    connection->dial = NULL;
    /* Another socket could have taken the client's port in the moment before the dial. */
    if (socket < 0 || !pending_connect_waits(loopback_hold_port(connection->net->loopback),
                                             &connection->to.ends)) {
        fd_close(&socket);
        fail(connection, -ECONNABORTED);
    } else if (connection->to.host) {
        start_relay(connection, socket);
    } else {
        dns_server_serve(connection->net->dns_server, connection->to.process, socket);
        finish(connection, &(struct relay_report){ 0 });
    }
}

static void connect_to_client(struct connection *connection)
{
    if (client_waits(connection))
        connection->dial = dial_on(connection->net->deps.loop, fd_take(&connection->inner),
                                   &connection->to.ends.far, on_client_connected, connection);
    else
        fail(connection, -ECONNABORTED);
}

static bool address_still_allowed(struct connection *connection, const struct policy *policy)
{
    struct request request = *connection->to.request;
    struct ip_address address;
    request.address = connection->reached.address.text;
    if (connection->reached.proxy || !ip_address_parse(request.address, &address))
        return true;
    struct decision decision = policy_decide(policy, &request);
    if (decision.verdict != VERDICT_ALLOW)
        return !connection->address_allowed && !(decision.verdict == VERDICT_DENY && decision.rule);
    connection->address_allowed = !ip_address_is_public(&address);
    return true;
}

/* Why the rules now require closing it, or NULL. What a person allowed once stays until a rule is
 * against it. */
static const char *reason_to_close(struct connection *connection, const struct policy *policy)
{
    struct destination *to = &connection->to;
    enum verdict verdict = policy_decide(policy, to->request).verdict;
    if (verdict == VERDICT_DENY || (verdict == VERDICT_ASK && !to->answered))
        return "the rules no longer allow it, so the connection was closed";
    to->answered = verdict != VERDICT_ALLOW;
    if (!address_still_allowed(connection, policy))
        return "the rules no longer allow its address, so the connection was closed";
    if (connection->entitled && !is_entitled(connection, policy))
        return "no rule of yours names its host any more, so the connection was closed";
    if (connection->relay && (!connection->inspected || connection->optional) &&
        must_inspect(policy, to->host))
        return "its requests must now be read, so the connection was closed";
    return NULL;
}

/* Returns whether the connection stays open. */
static bool decide_again(struct connection *connection)
{
    struct policy *policy = decider_policy(connection->net->deps.decider);
    const char *reason = connection->to.host ? reason_to_close(connection, policy) : NULL;
    policy_unref(policy);
    if (!reason)
        return true;
    refuse(connection, NULL, reason);
    connection->closing = true;
    if (connection->relay)
        relay_link_abort(connection->relay, -EACCES);
    else
        fail(connection, -EACCES);
    return false;
}

static void on_upstream_done(const struct upstream_result *reached, void *data)
{
    struct connection *connection = data;
    connection->upstream = NULL;
    connection->reached = *reached;
    if (reached->socket < 0)
        fail(connection, reached->socket);
    else if (connection->only_local && !is_local(connection))
        fail(connection, -EACCES);
    else if (!decide_again(connection)) /* The rules may have changed since it was allowed. */
        return;
    else if (connection->inspected)
        start_relay(connection, fd_take(&connection->inner));
    else
        connect_to_client(connection);
}

static void begin(void *data)
{
    struct connection *connection = data;
    struct net *net = connection->net;
    LIST_INSERT_HEAD(&net->connections, connection, link);
    if (net->stopping)
        fail(connection, -ECONNABORTED);
    else if (!connection->to.host)
        connect_to_client(connection);
    else
        connection->upstream = upstream_start(net, &connection->to, on_upstream_done, connection);
}

static int start_pending_connect(struct net *net, const struct connect_order *order,
                                 struct socket_ends *ends)
{
    if (net->connection_count >= net->max_connections)
        return -ENOBUFS;
    AUTO_FD int inner = pending_connect_socket(loopback_hold_port(net->loopback), order->socket,
                                               ip_address_family(&order->asked), ends);
    int result = inner < 0 ? inner : pending_connect_start(order->socket, ends);
    return result < 0 ? result : fd_take(&inner);
}

/* Records the request, also where inner is a failure; there is no connection then. */
static struct connection *connection_new(struct net *net, const struct connect_order *order,
                                         int inner)
{
    uint64_t event = 0;
    if (order->host)
        event = decide_record_allowed(net->deps.decider, order->process, order->request,
                                      order->ruling, inner < 0 ? inner : RESULT_PENDING);
    if (inner < 0)
        return NULL;
    struct connection *connection = memory_new(sizeof(*connection));
    *connection = (struct connection){
        .net = net,
        .to = { .process = process_ref(order->process), .asked = order->asked },
        .number = order->number,
        .event = event,
        .started_ms = clock_steady_ms(),
        .inner = inner,
        .reached.socket = -1,
    };
    if (order->host) {
        connection->to.host = string_copy(order->host);
        connection->to.request = decide_copy_request(order->process, order->request);
        connection->to.answered = order->ruling->by != BY_RULE && order->ruling->by != BY_DEFAULT;
        connection->by_person = order->ruling->by == BY_PERSON;
    }
    net->connection_count++;
    return connection;
}

int connection_open(struct net *net, const struct connect_order *order)
{
    struct socket_ends ends;
    int inner = start_pending_connect(net, order, &ends);
    struct connection *connection = connection_new(net, order, inner);
    if (!connection)
        return inner;
    connection->to.ends = ends;
    connection->serial = peer_names_add(net->peers, ends.cookie, &order->asked);
    loop_post(net->deps.loop, begin, connection);
    return 0;
}

int connection_reopen(struct net *net, struct process *process, const char *host,
                      const struct ip_address *asked, bool only_local)
{
    AUTO_FREE char *target = host_and_port(host, asked->port);
    struct request request = { .kind = KIND_CONNECT, .op = OP_CONNECT, .target = target };
    AUTO_RULING struct ruling ruling = { 0 };
    decide(net->deps.decider, process, &request, &ruling);
    if (ruling.decision.verdict != VERDICT_ALLOW)
        return -EACCES;
    if (net->connection_count >= net->max_connections)
        return -ENOBUFS;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0, pair) < 0)
        return -errno;
    struct connect_order order = {
        .process = process, .asked = *asked, .host = host, .request = &request, .ruling = &ruling
    };
    struct connection *connection = connection_new(net, &order, pair[1]);
    connection->inspected = true;
    connection->only_local = only_local;
    loop_post(net->deps.loop, begin, connection);
    return pair[0];
}

void connections_decide_again(struct net *net)
{
    for (struct connection *at = LIST_FIRST(&net->connections), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        if (!at->closing)
            decide_again(at);
    }
}

void connections_cancel_pending(struct net *net)
{
    for (struct connection *at = LIST_FIRST(&net->connections), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        /* Once the dial is under way, the client may have connected, written and gone. */
        if (!at->relay && !at->dial)
            fail(at, -ECONNABORTED);
    }
}
