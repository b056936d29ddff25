#include "supervisor/net/connect/connection.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/net/connect/dial.h"
#include "supervisor/net/connect/upstream.h"
#include "supervisor/net/dns/dns_message.h"
#include "supervisor/net/inspect/inspect.h"
#include "supervisor/net/sockets.h"

/* It goes through upstream, dial and relay, in that order. */
struct connection {
    LIST_ENTRY(connection) link;
    struct net *net;
    struct destination to;
    int number;
    uint64_t serial;
    uint64_t event;
    int64_t started_ms;
    bool inspected;
    bool only_local;      /* it takes the place of one that was local */
    bool address_allowed; /* by a rule, which it then depends on */

    int inner; /* the berth's socket, until it is dialled */
    struct arrival arrival;
    struct upstream *upstream;
    struct dial *dial;
    struct relay *relay;
    struct guard *guard;
};

static void finish(struct connection *connection, const struct relay_report *report)
{
    struct net *net = connection->net;
    const char *address = connection->arrival.address.text;
    struct audit_outcome outcome = {
        .result = report->result,
        .duration_ms = clock_steady_ms() - connection->started_ms,
        .address = address[0] ? address : NULL,
        .bytes_out = report->bytes_out,
        .bytes_in = report->bytes_in,
    };
    if (connection->event)
        audit_write_outcome(net->parts->writer, connection->event, &outcome);
    peers_end(net->peers, connection->to.mooring.cookie, connection->serial, 0);
    LIST_REMOVE(connection, link);
    net->connection_count--;
    fd_close(&connection->inner);
    fd_close(&connection->arrival.socket);
    guard_free(connection->guard);
    process_unref(connection->to.process);
    request_free(connection->to.request);
    free(connection->to.host);
    free(connection);
}

static bool client_waits(struct connection *connection)
{
    struct net *net = connection->net;
    return peers_is_current(net->peers, connection->to.mooring.cookie, connection->serial) &&
           berth_holds(loopback_berth(net->loopback), &connection->to.mooring);
}

/* The supervisor keeps no copy of the client's socket, which would stay in the client's epoll sets
 * after a close. Where the descriptor has moved since, a reset has to tell it. */
static void wake_client(struct connection *connection)
{
    AUTO_FD int client = process_take_fd(connection->to.process, connection->number);
    if (client >= 0 && socket_cookie(client, SO_COOKIE) == connection->to.mooring.cookie) {
        shutdown(client, SHUT_RDWR);
    } else if (connection->inner >= 0) {
        socket_spoil(connection->inner);
        socket_connect(connection->inner, &connection->to.mooring.far);
    }
}

static void fail(struct connection *connection, int result)
{
    if (connection->upstream)
        upstream_cancel(connection->upstream);
    if (connection->dial)
        dial_cancel(connection->dial);
    if (client_waits(connection)) {
        peers_end(connection->net->peers, connection->to.mooring.cookie, connection->serial,
                  result);
        wake_client(connection);
    }
    finish(connection, &(struct relay_report){ .result = result });
}

static void refuse(struct connection *connection, const char *host, const char *reason)
{
    AUTO_FREE char *target =
        address_target(host ? host : connection->to.host, connection->to.asked.port);
    struct request request = { .kind = KIND_CONNECT, .op = OP_CONNECT, .target = target };
    struct ruling ruling = { .by = BY_DEFAULT };
    snprintf(ruling.reason, sizeof(ruling.reason), "%s", reason);
    gate_refuse(connection->net->parts->gate, connection->to.process, &request, &ruling);
}

static void relay_ended(const struct relay_report *report, void *data)
{
    struct connection *connection = data;
    const char *reason = guard_reason(connection->guard);
    if (reason)
        refuse(connection, guard_other_host(connection->guard), reason);
    finish(connection, report);
}

/* Whether it has arrived at a server of this machine, by the user's word and not a resolver's. */
static bool is_local(const struct connection *connection)
{
    struct net *net = connection->net;
    const struct destination *to = &connection->to;
    struct address address;
    struct policy *policy = gate_policy(net->parts->gate);
    bool meant = name_is_loopback(to->host) ||
                 dns_fixed_address(policy_settings(policy), to->host, &address);
    policy_unref(policy);
    if (!meant || connection->arrival.proxy ||
        !address_parse(connection->arrival.address.text, &address))
        return false;
    address.port = to->asked.port;
    return loopback_reaches_host(net->loopback, address);
}

/* The guard then reads what the helper sends, so that no path to the server is unchecked. */
static int hand_to_inspector(struct connection *connection, int client)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0, pair) < 0) {
        fd_close(&client);
        return -errno;
    }
    http_inspect(connection->net->parts->http, connection->to.process, connection->to.host,
                 connection->to.asked.port, is_local(connection), client, pair[0]);
    return pair[1];
}

static bool must_inspect(const struct policy *policy, const char *host)
{
    AUTO_STRINGS struct string_list spellings = { 0 };
    name_add_policy_spellings(host, &spellings);
    for (size_t i = 0; i < spellings.count; i++)
        if (policy_inspects(policy, spellings.items[i]))
            return true;
    return false;
}

static void start_relay(struct connection *connection, int inner)
{
    struct net *net = connection->net;
    struct policy *policy = gate_policy(net->parts->gate);
    bool hand_over = !connection->inspected && must_inspect(policy, connection->to.host);
    connection->inspected |= hand_over;
    policy_unref(policy);
    if (hand_over && (inner = hand_to_inspector(connection, inner)) < 0) {
        fail(connection, inner);
        return;
    }
    connection->guard = guard_new(connection->to.host, &connection->to.asked);
    if (connection->arrival.wants_urls)
        guard_use_proxy(connection->guard, connection->arrival.proxy->headers);
    connection->relay = relay_start(net->relays, inner, fd_take(&connection->arrival.socket),
                                    connection->guard, relay_ended, connection);
}

static void joined(int socket, const struct address *address, void *data)
{
    struct connection *connection = data;
    connection->dial = NULL;
    /* Another socket could have taken the client's port in the moment before the dial. */
    if (socket < 0 ||
        !berth_holds(loopback_berth(connection->net->loopback), &connection->to.mooring)) {
        fd_close(&socket);
        fail(connection, -ECONNABORTED);
    } else if (connection->to.host) {
        start_relay(connection, socket);
    } else {
        stub_serve(connection->net->stub, socket);
        finish(connection, &(struct relay_report){ 0 });
    }
}

static void join(struct connection *connection)
{
    if (client_waits(connection))
        connection->dial = dial_on(connection->net->parts->loop, fd_take(&connection->inner),
                                   &connection->to.mooring.far, joined, connection);
    else
        fail(connection, -ECONNABORTED);
}

static bool address_stands(struct connection *connection, const struct policy *policy)
{
    struct request request = *connection->to.request;
    struct address address;
    request.address = connection->arrival.address.text;
    if (connection->arrival.proxy || !address_parse(request.address, &address))
        return true;
    struct decision decision = policy_decide(policy, &request);
    if (decision.verdict != VERDICT_ALLOW)
        return !connection->address_allowed && !(decision.verdict == VERDICT_DENY && decision.rule);
    connection->address_allowed = !address_is_public(&address);
    return true;
}

/* Why the rules no longer let it stand, or NULL. What a person allowed once stays until a rule is
 * against it. */
static const char *objection(struct connection *connection, const struct policy *policy)
{
    struct destination *to = &connection->to;
    enum verdict verdict = policy_decide(policy, to->request).verdict;
    if (verdict == VERDICT_DENY || (verdict == VERDICT_ASK && !to->answered))
        return "the rules no longer allow it, so the connection was closed";
    to->answered = verdict != VERDICT_ALLOW;
    if (!address_stands(connection, policy))
        return "the rules no longer allow its address, so the connection was closed";
    if (connection->relay && !connection->inspected && must_inspect(policy, to->host))
        return "its requests must now be read, so the connection was closed";
    return NULL;
}

/* Returns whether the connection is left. */
static bool rejudge(struct connection *connection)
{
    struct policy *policy = gate_policy(connection->net->parts->gate);
    const char *reason = connection->to.host ? objection(connection, policy) : NULL;
    policy_unref(policy);
    if (!reason)
        return true;
    refuse(connection, NULL, reason);
    if (connection->relay)
        relay_abort(connection->relay, -EACCES);
    else
        fail(connection, -EACCES);
    return false;
}

static void arrived(const struct arrival *arrival, void *data)
{
    struct connection *connection = data;
    connection->upstream = NULL;
    connection->arrival = *arrival;
    if (arrival->socket < 0)
        fail(connection, arrival->socket);
    else if (connection->only_local && !is_local(connection))
        fail(connection, -EACCES);
    else if (!rejudge(connection)) /* The rules may have changed since it was judged. */
        return;
    else if (connection->inspected)
        start_relay(connection, fd_take(&connection->inner));
    else
        join(connection);
}

static void begin(void *data)
{
    struct connection *connection = data;
    struct net *net = connection->net;
    LIST_INSERT_HEAD(&net->connections, connection, link);
    if (net->stopping)
        fail(connection, -ECONNABORTED);
    else if (!connection->to.host)
        join(connection);
    else
        connection->upstream = upstream_start(net, &connection->to, arrived, connection);
}

static int moor(struct net *net, const struct connect_order *order, struct mooring *mooring)
{
    if (net->connection_count >= net->most_connections)
        return -ENOBUFS;
    AUTO_FD int inner = berth_socket(loopback_berth(net->loopback), order->socket,
                                     address_family(&order->asked), mooring);
    int result = inner < 0 ? inner : berth_moor(order->socket, mooring);
    return result < 0 ? result : fd_take(&inner);
}

/* Records the request, also where inner is a failure; there is no connection then. */
static struct connection *connection_new(struct net *net, const struct connect_order *order,
                                         int inner)
{
    uint64_t event = 0;
    if (order->host)
        event = gate_record(net->parts->gate, order->process, order->request, order->ruling,
                            inner < 0 ? inner : RESULT_PENDING);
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
        .arrival.socket = -1,
    };
    if (order->host) {
        connection->to.host = string_copy(order->host);
        connection->to.request = request_copy(order->request);
        connection->to.answered = order->ruling->by != BY_RULE && order->ruling->by != BY_DEFAULT;
    }
    net->connection_count++;
    return connection;
}

int connection_open(struct net *net, const struct connect_order *order)
{
    struct mooring mooring;
    int inner = moor(net, order, &mooring);
    struct connection *connection = connection_new(net, order, inner);
    if (!connection)
        return inner;
    connection->to.mooring = mooring;
    connection->serial = peers_add(net->peers, mooring.cookie, &order->asked);
    loop_post(net->parts->post, begin, connection);
    return 0;
}

int connection_reopen(struct net *net, struct process *process, const char *host,
                      const struct address *asked, bool only_local)
{
    AUTO_FREE char *target = address_target(host, asked->port);
    struct request request = { .kind = KIND_CONNECT, .op = OP_CONNECT, .target = target };
    AUTO_RULING struct ruling ruling = { 0 };
    gate_judge(net->parts->gate, process, &request, &ruling);
    if (ruling.decision.verdict != VERDICT_ALLOW)
        return -EACCES;
    if (net->connection_count >= net->most_connections)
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
    loop_post(net->parts->post, begin, connection);
    return pair[0];
}

void connections_rejudge(struct net *net)
{
    for (struct connection *at = LIST_FIRST(&net->connections), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        rejudge(at);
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
