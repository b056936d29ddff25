/* decide_host.c - decisions about connections. */
#include "policies/match/policy_internal.h"

#include "policies/match/actor.h"
#include "share/base/memory.h"
#include "share/base/text.h"

bool target_is_socket(const char *target)
{
    return *target == '/' || *target == '@';
}

static void add_for_port(const struct clause *first, uint16_t port, struct pointer_list *clauses)
{
    for (const struct clause *clause = first; clause; clause = clause->next)
        if (!clause->port || clause->port == port)
            pointer_list_add(clauses, clause);
}

static void match_name(const struct policy *policy, struct glob name, uint16_t port,
                       struct pointer_list *clauses)
{
    AUTO_POINTER_LIST(buckets);
    glob_index_match(&policy->hosts, name.bytes, name.size, &buckets);
    for (size_t i = buckets.count; i-- > 0;)
        add_for_port(((const struct clause_bucket *)buckets.items[i])->first, port, clauses);
}

static void match_key(const struct policy *policy, struct glob key, uint16_t port,
                      struct pointer_list *clauses)
{
    const struct clause_bucket *bucket = glob_index_get(&policy->hosts, key);
    add_for_port(bucket ? bucket->first : NULL, port, clauses);
}

static void match_networks(const struct policy *policy, const struct ip_network *address,
                           uint16_t port, struct pointer_list *clauses)
{
    for (unsigned bits = 0; bits <= IP_NETWORK_BITS; bits++) {
        if (!policy->network_sizes[bits])
            continue;
        struct ip_network key = ip_network_shorten(*address, bits);
        add_for_port(hash_table_get(&policy->networks, &key, sizeof key), port, clauses);
    }
}

static bool is_any_host(const struct clause *clause)
{
    return !clause->numeric && clause->pattern.size == 1 && !clause->pattern.bytes[0];
}

static bool is_localhost(struct glob name)
{
    return glob_matches(glob_of("localhost"), name.bytes, name.size);
}

/* localhost and the loopback addresses stand for each other. Returns whether the host is local. */
static bool match_host(const struct policy *policy, struct glob host, uint16_t port,
                       struct pointer_list *clauses)
{
    static const char *const loopbacks[] = { "127.0.0.1", "::1" };
    struct ip_network address;
    if (ip_network_parse(host, &address)) {
        match_key(policy, (struct glob){ "", 1 }, port, clauses);
        match_networks(policy, &address, port, clauses);
        if (ip_network_is_loopback(&address))
            match_key(policy, glob_of("localhost"), port, clauses);
        return ip_network_is_local(&address);
    }
    match_name(policy, host, port, clauses);
    for (size_t i = 0; is_localhost(host) && i < COUNT_OF(loopbacks); i++)
        if (ip_network_parse(glob_of(loopbacks[i]), &address))
            match_networks(policy, &address, port, clauses);
    return is_localhost(host);
}

static bool is_loopback(const struct clause *clause)
{
    return clause->numeric ? ip_network_is_loopback(&clause->network)
                           : is_localhost(clause->pattern);
}

static bool host_overrides(const struct clause *allow, const struct clause *ask, const void *data)
{
    if (ask->port && ask->port != allow->port)
        return false;
    if (is_any_host(ask))
        return true;
    if (ask->numeric && allow->numeric && ip_network_within(&allow->network, &ask->network))
        return true;
    if (ask->numeric || allow->numeric)
        return is_loopback(allow) && !(ask->numeric && allow->numeric);
    AUTO_FREE char *literal = glob_text(allow->pattern);
    return glob_matches(ask->pattern, literal, allow->pattern.size);
}

/* Keeps the clauses for which the test holds. */
static void keep_clauses(struct pointer_list *clauses, bool (*test)(const struct clause *clause))
{
    size_t kept = 0;
    for (size_t i = 0; i < clauses->count; i++)
        if (test(clauses->items[i]))
            clauses->items[kept++] = clauses->items[i];
    clauses->count = kept;
}

/* `allow connect *` does not cover local addresses. */
static bool counts_for_local_host(const struct clause *clause)
{
    return !is_any_host(clause) || clause->rule->verdict != VERDICT_ALLOW;
}

/* `ask connect *` was already applied to the name, so it does not ask again for the address. */
static bool counts_for_address(const struct clause *clause)
{
    return !is_any_host(clause) || clause->rule->verdict == VERDICT_DENY;
}

static bool has_host_line(const struct policy *policy, struct glob host, const char *address)
{
    struct ip_network found, fixed;
    for (size_t i = 0; i < policy->settings.host_count; i++) {
        const struct host_setting *line = &policy->settings.hosts[i];
        if (glob_matches(glob_of(line->name), host.bytes, host.size) &&
            ip_network_parse(glob_of(address), &found) &&
            ip_network_parse(glob_of(line->address), &fixed) && ip_network_within(&found, &fixed))
            return true;
    }
    return false;
}

/* A name resolved to a local address. An `allow` for the name is not enough, since whoever
 * controls its DNS could point it at the local network. */
static struct decision decide_address(const struct policy *policy, struct glob host, uint16_t port,
                                      const struct request *request)
{
    const char *address = request->address;
    AUTO_POINTER_LIST(clauses);
    match_host(policy, glob_of(address), port, &clauses);
    keep_clauses(&clauses, counts_for_address);
    enum verdict fallback =
        policy->defaults[KIND_CONNECT] == VERDICT_DENY ? VERDICT_DENY : VERDICT_ASK;
    if (has_host_line(policy, host, address))
        fallback = VERDICT_ALLOW;
    return clause_decide(policy, request, &clauses, fallback, host_overrides, NULL);
}

static struct decision decide_socket(const struct policy *policy, const struct request *request)
{
    struct request as_file = { .kind = KIND_READ, .op = OP_LIST, .target = request->target };
    const struct rule *covering = policy_decide_path(policy, &as_file).rule;
    if (covering && covering->own && !request->scratch)
        return (struct decision){ .verdict = VERDICT_DENY, .rule = covering };
    AUTO_POINTER_LIST(here);
    AUTO_POINTER_LIST(clauses);
    path_trie_match(&policy->sockets, glob_of(request->target), &here, &clauses);
    struct decision decision = clause_decide(
        policy, request, &clauses, policy->defaults[KIND_CONNECT], path_trie_overrides, NULL);
    bool shipped = decision.rule && decision.rule->shipped && !decision.sensitive;
    if (policy->model_only && decision.verdict != VERDICT_DENY && !shipped)
        return (struct decision){ .verdict = VERDICT_DENY, .rule = policy->model_only };
    return decision;
}

static bool is_model(const struct clause *clause)
{
    return clause->rule->model;
}

static bool is_allowed_since(const struct pointer_list *clauses, int64_t since_ms)
{
    for (size_t i = 0; since_ms && i < clauses->count; i++) {
        const struct rule *rule = ((const struct clause *)clauses->items[i])->rule;
        if (rule->verdict == VERDICT_ALLOW && rule->created_ms > since_ms)
            return true;
    }
    return false;
}

struct decision policy_decide_host(const struct policy *policy, const struct request *request)
{
    if (target_is_socket(request->target))
        return decide_socket(policy, request);
    struct glob host;
    uint16_t port;
    ip_endpoint_split(glob_of(request->target), &host, &port);
    if (host.size > 1 && host.bytes[host.size - 1] == '.')
        host.size--;
    AUTO_POINTER_LIST(clauses);
    if (match_host(policy, host, port, &clauses))
        keep_clauses(&clauses, counts_for_local_host);
    struct decision decision = clause_decide(policy, request, &clauses,
                                             policy->defaults[KIND_CONNECT], host_overrides, NULL);
    bool answered = is_allowed_since(&clauses, request->tainted_ms);
    /* From here on, clauses.count says whether the host is the model's. */
    keep_clauses(&clauses, is_model);

    if (decision.verdict == VERDICT_DENY && (decision.rule || !request->address))
        return decision;
    if (policy->model_only && !clauses.count)
        return (struct decision){ .verdict = VERDICT_DENY, .rule = policy->model_only };
    if (request->address)
        return decide_address(policy, host, port, request);
    if (policy->after_secret && request->tainted && !clauses.count && !answered)
        return (struct decision){ VERDICT_ASK, policy->after_secret, .sensitive = true };
    return decision;
}

bool policy_user_allows_host(const struct policy *policy, const struct request *request)
{
    struct glob host;
    uint16_t port;
    ip_endpoint_split(glob_of(request->target), &host, &port);
    AUTO_POINTER_LIST(clauses);
    match_host(policy, host, port, &clauses);
    for (size_t i = 0; i < clauses.count; i++) {
        const struct clause *clause = clauses.items[i];
        const struct rule *rule = clause->rule;
        if (rule->verdict == VERDICT_ALLOW && !rule->shipped && !is_any_host(clause) &&
            (!rule->by || actor_matches(policy, &request->actor, rule)))
            return true;
    }
    return false;
}

size_t policy_allowed_ports(const struct policy *policy, const char *host, uint16_t *ports,
                            size_t room)
{
    AUTO_POINTER_LIST(buckets);
    glob_index_match(&policy->hosts, host, strlen(host), &buckets);
    size_t count = 0;
    for (size_t i = 0; i < buckets.count; i++) {
        const struct clause_bucket *bucket = buckets.items[i];
        for (const struct clause *clause = bucket->first; clause; clause = clause->next)
            if (count < room && clause->port && clause->rule->verdict == VERDICT_ALLOW)
                ports[count++] = clause->port;
    }
    return count;
}

bool policy_host_matches(const char *pattern, const char *host)
{
    AUTO_FREE char *bytes = string_copy(pattern);
    for (char *at = bytes, *end = bytes + strlen(bytes); at < end; at++)
        if (*at == '*')
            *at = 0;
    return glob_matches((struct glob){ bytes, strlen(pattern) }, host, strlen(host));
}
