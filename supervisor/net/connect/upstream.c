#include "supervisor/net/connect/upstream.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/net/connect/dial.h"

enum {
    HTTP_PORT = 80,
    PROXY_AUTHENTICATION_REQUIRED = 407,
    CLIENT_CHECK_MS = 500,
    MAX_PROXY_FAULTS = 20
};

struct upstream {
    struct net *net;
    const struct destination *to;
    void (*done)(const struct upstream_result *reached, void *data);
    void *data;

    struct host_addresses resolved; /* the addresses not yet tried */
    struct ip_text tried;
    int result;
    const struct proxy *proxy;
    bool tunnel_refused;

    uv_timer_t *timer;
    struct lookup_wait lookup;
    struct ticket *ticket;
    struct dial *dial;
    struct relayed *tunnel;
};

void upstream_cancel(struct upstream *upstream)
{
    host_resolver_cancel(&upstream->lookup);
    if (upstream->ticket)
        queue_withdraw(upstream->ticket, false);
    if (upstream->dial)
        dial_cancel(upstream->dial);
    if (upstream->tunnel)
        relay_link_cancel_tunnel(upstream->tunnel);
    timer_close(&upstream->timer);
    free(upstream);
}

static void finish(struct upstream *upstream, int socket)
{
    struct upstream_result reached = { socket, upstream->tried, upstream->proxy,
                                       upstream->tunnel_refused };
    __auto_type done = upstream->done;
    void *data = upstream->data;
    upstream_cancel(upstream);
    done(&reached, data);
}

static bool is_named(const struct destination *to)
{
    return is_synthetic_ip(&to->asked);
}

static struct request address_request(const struct upstream *upstream, const char *address)
{
    struct request request = *upstream->to->request;
    request.address = address;
    return request;
}

static void decide_address(struct upstream *upstream, size_t index, struct ruling *ruling)
{
    const struct destination *to = upstream->to;
    struct decider *decider = upstream->net->deps.decider;
    struct ip_text address = ip_address_text(&upstream->resolved.addresses[index]);
    struct request request = address_request(upstream, address.text);
    decide(decider, to->process, &request, ruling);
    /* Someone who was asked about an address has answered for it already. */
    bool needs_permission = upstream->resolved.internal[index] && (is_named(to) || !to->answered);
    bool denied_by_rule = ruling->decision.verdict == VERDICT_DENY && ruling->by == BY_RULE;
    if (!needs_permission && !denied_by_rule)
        ruling->decision.verdict = VERDICT_ALLOW;
}

static struct ip_address take_address(struct upstream *upstream, size_t index)
{
    struct host_addresses *resolved = &upstream->resolved;
    struct ip_address address = resolved->addresses[index];
    address.port = upstream->proxy ? upstream->proxy->port : upstream->to->asked.port;
    for (resolved->count--; index < resolved->count; index++) {
        resolved->addresses[index] = resolved->addresses[index + 1];
        resolved->internal[index] = resolved->internal[index + 1];
    }
    return address;
}

static void advance(struct upstream *upstream);

static void dialled(int socket, const struct ip_address *address, void *data)
{
    struct upstream *upstream = data;
    upstream->dial = NULL;
    upstream->tried = ip_address_text(address);
    upstream->result = socket;
    if (socket >= 0)
        finish(upstream, socket);
    else
        advance(upstream);
}

static void refuse_address(struct upstream *upstream, const struct ruling *ruling)
{
    const struct destination *to = upstream->to;
    struct request request = address_request(upstream, upstream->tried.text);
    decide_record_refused(upstream->net->deps.decider, to->process, &request, ruling);
    finish(upstream, -EACCES);
}

static void answered(const struct ruling *ruling, void *data)
{
    struct upstream *upstream = data;
    const struct net_deps *deps = &upstream->net->deps;
    upstream->ticket = NULL;
    uv_timer_stop(upstream->timer);
    if (ruling->decision.verdict != VERDICT_ALLOW) {
        refuse_address(upstream, ruling);
        return;
    }
    struct request request = address_request(upstream, upstream->tried.text);
    decide_record_allowed(deps->decider, upstream->to->process, &request, ruling, 0);
    struct ip_address address;
    ip_address_parse(upstream->tried.text, &address);
    address.port = upstream->to->asked.port;
    upstream->dial = dial_start(deps->loop, &address, 1, dialled, upstream);
}

/* The client's call has returned, so nothing else tells that it has given up or died. */
static void check_client(uv_timer_t *timer)
{
    struct upstream *upstream = timer->data;
    if (!pending_connect_waits(loopback_hold_port(upstream->net->loopback), &upstream->to->ends))
        finish(upstream, -ECONNABORTED);
}

static void ask_or_refuse(struct upstream *upstream, size_t index)
{
    AUTO_RULING struct ruling ruling = { 0 };
    decide_address(upstream, index, &ruling);
    struct ip_address address = take_address(upstream, index);
    upstream->tried = ip_address_text(&address);
    if (ruling.decision.verdict == VERDICT_ASK && !upstream->to->ends.cookie)
        ruling.decision.verdict = VERDICT_DENY;
    if (ruling.decision.verdict != VERDICT_ASK) {
        answered(&ruling, upstream);
        return;
    }
    struct request request = address_request(upstream, upstream->tried.text);
    upstream->ticket = queue_ask(upstream->net->deps.queue, upstream->to->process, &request,
                                 &ruling, answered, upstream);
    uv_timer_start(upstream->timer, check_client, CLIENT_CHECK_MS, CLIENT_CHECK_MS);
}

/* The families take turns, so that one with no route costs a single head start. */
static void interleave(struct ip_address *addresses, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        size_t other = i;
        while (other < count &&
               ip_address_family(&addresses[other]) == ip_address_family(&addresses[i - 1]))
            other++;
        if (other == count)
            return;
        struct ip_address moved = addresses[other];
        memmove(addresses + i + 1, addresses + i, (other - i) * sizeof(moved));
        addresses[i] = moved;
    }
}

/* Dials every address that is allowed. The person is asked about another only if there is none, or
 * none answers. */
static void advance(struct upstream *upstream)
{
    struct ip_address allowed[MAX_ADDRESSES];
    size_t count = 0;
    size_t askable = SIZE_MAX;
    for (size_t i = 0; i < upstream->resolved.count;) {
        AUTO_RULING struct ruling ruling = { 0 };
        decide_address(upstream, i, &ruling);
        bool wanted = ruling.decision.verdict == VERDICT_ASK && askable == SIZE_MAX;
        if (ruling.decision.verdict == VERDICT_ALLOW)
            allowed[count++] = take_address(upstream, i);
        else if (wanted)
            askable = i++;
        else
            i++;
    }
    interleave(allowed, count);
    if (count > 0)
        upstream->dial = dial_start(upstream->net->deps.loop, allowed, count, dialled, upstream);
    else if (askable != SIZE_MAX)
        ask_or_refuse(upstream, askable);
    else if (upstream->resolved.count > 0 && !upstream->tried.text[0])
        ask_or_refuse(upstream, 0);
    else
        finish(upstream, upstream->result);
}

/* Announces a proxy's failure, which would otherwise look like the destination's. */
static void fail_by_proxy(struct upstream *upstream, int result, const char *text)
{
    struct string_list *told = &upstream->net->proxy_faults;
    if (told->count < MAX_PROXY_FAULTS && !string_list_contains(told, text)) {
        string_list_add(told, text);
        notices_announce(upstream->net->deps.notices, "proxy", text);
    }
    finish(upstream, result);
}

static char *explain_tunnel(const struct upstream *upstream, int status)
{
    AUTO_FREE char *proxy = host_and_port(upstream->proxy->host, upstream->proxy->port);
    const char *target = upstream->to->request->target;
    if (status == 0)
        return string_format("the proxy %s gives no HTTP answer for %s", proxy, target);
    if (status == PROXY_AUTHENTICATION_REQUIRED)
        return string_format("the proxy %s %s (status %d)", proxy,
                             *upstream->proxy->headers
                                 ? "does not accept the user and password"
                                 : "wants a password, as in http://USER:PASSWORD@HOST:PORT",
                             status);
    return string_format("the proxy %s refuses %s with status %d", proxy, target, status);
}

static void tunnelled(int socket, int status, void *data)
{
    struct upstream *upstream = data;
    upstream->tunnel = NULL;
    /* Most proxies keep CONNECT for TLS, and want plain HTTP as requests for whole URLs. */
    if (socket < 0 && upstream->to->asked.port == HTTP_PORT) {
        upstream->tunnel_refused = true;
        host_resolver_start(upstream->net->resolver, upstream->proxy->host, &upstream->lookup);
    } else if (socket < 0) {
        AUTO_FREE char *text = explain_tunnel(upstream, status);
        fail_by_proxy(upstream, socket, text);
    } else {
        finish(upstream, socket);
    }
}

static void proxy_dialled(int socket, const struct ip_address *address, void *data)
{
    struct upstream *upstream = data;
    upstream->dial = NULL;
    if (address)
        upstream->tried = ip_address_text(address);
    if (socket < 0) {
        AUTO_FREE char *proxy = host_and_port(upstream->proxy->host, upstream->proxy->port);
        AUTO_FREE char *text =
            string_format("cannot reach the proxy %s: %s", proxy, strerror(-socket));
        fail_by_proxy(upstream, socket, text);
    } else if (upstream->tunnel_refused) {
        finish(upstream, socket);
    } else {
        const char *target = upstream->to->request->target;
        AUTO_FREE char *request = string_format("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target,
                                                target, upstream->proxy->headers);
        upstream->tunnel =
            relay_link_tunnel(upstream->net->relays, socket, request, tunnelled, upstream);
    }
}

/* Whether the rules let the process reach the proxy, or that inward address of it. */
static bool proxy_is_allowed(const struct upstream *upstream, const char *inward)
{
    if (!upstream->proxy->untrusted)
        return true;
    AUTO_FREE char *target = host_and_port(upstream->proxy->host, upstream->proxy->port);
    struct request request = { KIND_CONNECT, OP_CONNECT, .target = target, .address = inward };
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(upstream->net->deps.decider, upstream->to->process, &request, &ruling);
    return ruling.decision.verdict == VERDICT_ALLOW;
}

static void refuse_proxy(struct upstream *upstream, const char *host)
{
    AUTO_FREE char *target = host_and_port(host, upstream->proxy->port);
    AUTO_FREE char *text = string_format(
        "the repository's git settings name a proxy; to use it, add `allow connect %s`", target);
    fail_by_proxy(upstream, -EACCES, text);
}

static void looked_up(const struct host_addresses *resolved, void *data)
{
    struct upstream *upstream = data;
    upstream->resolved = *resolved;
    if (!upstream->proxy) {
        advance(upstream);
        return;
    }
    for (size_t i = 0; i < resolved->count; i++) {
        struct ip_text address = ip_address_text(&resolved->addresses[i]);
        if (resolved->internal[i] && !proxy_is_allowed(upstream, address.text)) {
            refuse_proxy(upstream, address.text);
            return;
        }
    }
    struct ip_address addresses[MAX_ADDRESSES];
    size_t count = 0;
    while (upstream->resolved.count > 0)
        addresses[count++] = take_address(upstream, 0);
    if (count == 0)
        proxy_dialled(-EHOSTUNREACH, NULL, upstream);
    else
        upstream->dial =
            dial_start(upstream->net->deps.loop, addresses, count, proxy_dialled, upstream);
}

/* For git, its own settings come before the variables. */
static const struct proxy *choose_proxy(const struct net *net, const struct destination *to)
{
    struct command *command = process_command(to->process);
    const struct proxy *gits =
        git_proxies_choose(net->git_proxies, command->program ?: "", to->host, to->asked.port);
    command_unref(command);
    bool direct = gits && !gits->host && !gits->fault;
    /* A repository cannot take a run round the user's proxy. */
    if (!gits || (direct && gits->untrusted))
        return proxies_choose(&net->proxies, to->host, to->asked.port);
    return direct || proxies_except(&net->proxies, to->host, to->asked.port) ? NULL : gits;
}

static void begin(uv_timer_t *timer)
{
    struct upstream *upstream = timer->data;
    const struct destination *to = upstream->to;
    struct policy *policy = decider_policy(upstream->net->deps.decider);
    struct ip_address fixed = to->asked;
    bool direct = is_named(to) ? dns_fixed_address(policy_settings(policy), to->host, &fixed)
                               : !ip_address_is_public(&to->asked);
    policy_unref(policy);
    if (direct) {
        looked_up(&(struct host_addresses){ 1, { fixed }, { !ip_address_is_public(&fixed) } },
                  upstream);
        return;
    }
    upstream->proxy = choose_proxy(upstream->net, to);
    if (upstream->proxy && upstream->proxy->fault)
        fail_by_proxy(upstream, -ENETUNREACH, upstream->proxy->fault);
    else if (upstream->proxy && !proxy_is_allowed(upstream, NULL))
        refuse_proxy(upstream, upstream->proxy->host);
    else
        host_resolver_start(upstream->net->resolver,
                            upstream->proxy ? upstream->proxy->host : to->host, &upstream->lookup);
}

struct upstream *upstream_start(struct net *net, const struct destination *destination,
                                void (*done)(const struct upstream_result *reached, void *data),
                                void *data)
{
    struct upstream *upstream = memory_new(sizeof(*upstream));
    upstream->net = net;
    upstream->to = destination;
    upstream->done = done;
    upstream->data = data;
    upstream->result = -EHOSTUNREACH;
    upstream->lookup = (struct lookup_wait){ .done = looked_up, .data = upstream };
    upstream->timer = timer_new(net->deps.loop, upstream);
    uv_timer_start(upstream->timer, begin, 0, 0);
    return upstream;
}
