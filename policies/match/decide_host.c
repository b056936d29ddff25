/* decide_host.c - rules and decisions about connections. */
#include "policies/policy_internal.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <arpa/inet.h>
#include <ctype.h>

bool target_is_socket(const char *target)
{
    return *target == '/' || *target == '@';
}

static int check_name(struct builder *builder, const struct token *word, struct glob name)
{
    bool numbers = true;
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.bytes[i];
        numbers &= !byte || isdigit(byte) || byte == '.';
        if (byte >= 0x80 && !word->quoted)
            return builder_refuse(builder, "write `%.200s` in its xn-- form", word->text);
        if (byte && !isalnum(byte) && !strchr("-_.", byte) && (!word->quoted || byte == '/'))
            return builder_refuse(builder,
                                  "`%.200s` is no host: write example.com, *.example.com:443 or "
                                  "10.0.0.0/8, with no scheme or path",
                                  word->text);
    }
    if (!name.size)
        return builder_refuse(builder, "the host is missing; * stands for any");
    if (numbers && name.size > 1 && !word->quoted)
        return builder_refuse(builder, "`%.200s` is no address; write a range as 10.0.0.0/8",
                              word->text);
    return 0;
}

int pattern_read_host(struct builder *builder, const struct token *word, struct clause *clause)
{
    struct glob name;
    if (!endpoint_split(word->loose, &name, &clause->port))
        return builder_refuse(builder,
                              strstr(word->text, "://")
                                  ? "`%.200s` is a URL; write HOST or HOST:PORT"
                                  : "the port of `%.200s` is not from 1 to 65535",
                              word->text);
    clause->numeric = network_parse(name, &clause->network);
    if (name.size > 1 && name.bytes[name.size - 1] == '.')
        name.size--;
    if (!clause->numeric && check_name(builder, word, name) < 0)
        return -EINVAL;
    /* An `http` or `secret` line is matched as text, against the address's shortest form. */
    char shortest[INET6_ADDRSTRLEN + 2] = "[";
    if (clause->numeric && memchr(name.bytes, ':', name.size) &&
        !memchr(name.bytes, '/', name.size)) {
        struct in6_addr address;
        memcpy(&address, clause->network.bytes, sizeof address);
        bool mapped = IN6_IS_ADDR_V4MAPPED(&address);
        inet_ntop(mapped ? AF_INET : AF_INET6, clause->network.bytes + (mapped ? 12 : 0),
                  shortest + !mapped, INET6_ADDRSTRLEN);
        if (!mapped)
            shortest[strlen(shortest)] = ']';
        name = glob_of(shortest);
    }
    clause->pattern = builder_glob(builder, name);
    for (char *at = (char *)clause->pattern.bytes; at < clause->pattern.bytes + name.size; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    return 0;
}

int hosts_add(struct builder *builder, struct rule *rule, const struct token *words, size_t count)
{
    if (count != 1)
        return builder_refuse(builder, "give one host, address range or socket");
    if (target_is_socket(words->text) || strchr("~.", *words->text) ||
        text_starts(words->text, "**/"))
        return files_add(builder, rule, words, count);
    struct policy *policy = builder->policy;
    struct clause *clause = builder_clause(builder, rule, glob_of(""));
    if (pattern_read_host(builder, words, clause) < 0)
        return -EINVAL;
    if (clause->numeric) {
        clause->next =
            hash_table_put(&policy->networks, &clause->network, sizeof clause->network, clause);
        policy->network_sizes[clause->network.bits] = true;
    } else {
        builder_file(builder, &policy->hosts, clause);
    }
    list_add(&builder->probes, clause);
    return 0;
}

static void add_for_port(const struct clause *first, uint16_t port, struct list *clauses)
{
    for (const struct clause *clause = first; clause; clause = clause->next)
        if (!clause->port || clause->port == port)
            list_add(clauses, clause);
}

static void match_name(const struct policy *policy, struct glob name, uint16_t port,
                       struct list *clauses)
{
    AUTO_LIST(buckets);
    glob_index_match(&policy->hosts, name.bytes, name.size, &buckets);
    for (size_t i = buckets.count; i-- > 0;)
        add_for_port(((const struct bucket *)buckets.items[i])->first, port, clauses);
}

static void match_key(const struct policy *policy, struct glob key, uint16_t port,
                      struct list *clauses)
{
    const struct bucket *bucket = glob_index_get(&policy->hosts, key);
    add_for_port(bucket ? bucket->first : NULL, port, clauses);
}

static void match_networks(const struct policy *policy, const struct network *address,
                           uint16_t port, struct list *clauses)
{
    for (unsigned bits = 0; bits <= NETWORK_BITS; bits++) {
        if (!policy->network_sizes[bits])
            continue;
        struct network key = network_shorten(*address, bits);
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
                       struct list *clauses)
{
    static const char *const loopbacks[] = { "127.0.0.1", "::1" };
    struct network address;
    if (network_parse(host, &address)) {
        match_key(policy, (struct glob){ "", 1 }, port, clauses);
        match_networks(policy, &address, port, clauses);
        if (network_is_loopback(&address))
            match_key(policy, glob_of("localhost"), port, clauses);
        return network_is_local(&address);
    }
    match_name(policy, host, port, clauses);
    for (size_t i = 0; is_localhost(host) && i < COUNT_OF(loopbacks); i++)
        if (network_parse(glob_of(loopbacks[i]), &address))
            match_networks(policy, &address, port, clauses);
    return is_localhost(host);
}

static bool is_loopback(const struct clause *clause)
{
    return clause->numeric ? network_is_loopback(&clause->network) : is_localhost(clause->pattern);
}

static bool host_lifts(const struct clause *allow, const struct clause *ask, const void *data)
{
    if (ask->port && ask->port != allow->port)
        return false;
    if (is_any_host(ask))
        return true;
    if (ask->numeric && allow->numeric && network_within(&allow->network, &ask->network))
        return true;
    if (ask->numeric || allow->numeric)
        return is_loopback(allow) && !(ask->numeric && allow->numeric);
    AUTO_FREE char *literal = glob_text(allow->pattern);
    return glob_matches(ask->pattern, literal, allow->pattern.size);
}

/* Keeps the clauses for which the test holds. */
static void keep_clauses(struct list *clauses, bool (*test)(const struct clause *clause))
{
    size_t kept = 0;
    for (size_t i = 0; i < clauses->count; i++)
        if (test(clauses->items[i]))
            clauses->items[kept++] = clauses->items[i];
    clauses->count = kept;
}

static bool counts_for_local_host(const struct clause *clause)
{
    return !is_any_host(clause) || clause->rule->verdict != VERDICT_ALLOW;
}

/* The name has been through `ask connect *` already. */
static bool counts_for_address(const struct clause *clause)
{
    return !is_any_host(clause) || clause->rule->verdict == VERDICT_DENY;
}

static bool has_host_line(const struct policy *policy, struct glob host, const char *address)
{
    struct network found, fixed;
    for (size_t i = 0; i < policy->settings.host_count; i++) {
        const struct host_setting *line = &policy->settings.hosts[i];
        if (glob_matches(glob_of(line->name), host.bytes, host.size) &&
            network_parse(glob_of(address), &found) &&
            network_parse(glob_of(line->address), &fixed) && network_within(&found, &fixed))
            return true;
    }
    return false;
}

static struct decision decide_address(const struct policy *policy, struct glob host, uint16_t port,
                                      const char *address)
{
    AUTO_LIST(clauses);
    match_host(policy, glob_of(address), port, &clauses);
    keep_clauses(&clauses, counts_for_address);
    enum verdict fallback =
        policy->defaults[KIND_CONNECT] == VERDICT_DENY ? VERDICT_DENY : VERDICT_ASK;
    if (has_host_line(policy, host, address))
        fallback = VERDICT_ALLOW;
    return clauses_settle(&clauses, fallback, host_lifts, NULL);
}

static struct decision decide_socket(const struct policy *policy, const struct request *request)
{
    struct request as_file = { .kind = KIND_READ, .op = OP_LIST, .target = request->target };
    const struct rule *covering = files_decide(policy, &as_file).rule;
    if (covering && covering->own && !request->scratch)
        return (struct decision){ .verdict = VERDICT_DENY, .rule = covering };
    AUTO_LIST(here);
    AUTO_LIST(clauses);
    tree_match(&policy->sockets, glob_of(request->target), &here, &clauses);
    struct decision decision =
        clauses_settle(&clauses, policy->defaults[KIND_CONNECT], tree_lifts, NULL);
    bool shipped = decision.rule && decision.rule->shipped && !decision.sensitive;
    if (policy->model_only && decision.verdict != VERDICT_DENY && !shipped)
        return (struct decision){ .verdict = VERDICT_DENY, .rule = policy->model_only };
    return decision;
}

static bool is_model(const struct clause *clause)
{
    return clause->rule->model;
}

static bool is_allowed_since(const struct list *clauses, int64_t since_ms)
{
    for (size_t i = 0; since_ms && i < clauses->count; i++) {
        const struct rule *rule = ((const struct clause *)clauses->items[i])->rule;
        if (rule->verdict == VERDICT_ALLOW && rule->created_ms > since_ms)
            return true;
    }
    return false;
}

struct decision hosts_decide(const struct policy *policy, const struct request *request)
{
    if (target_is_socket(request->target))
        return decide_socket(policy, request);
    struct glob host;
    uint16_t port;
    endpoint_split(glob_of(request->target), &host, &port);
    if (host.size > 1 && host.bytes[host.size - 1] == '.')
        host.size--;
    AUTO_LIST(clauses);
    if (match_host(policy, host, port, &clauses))
        keep_clauses(&clauses, counts_for_local_host);
    struct decision decision =
        clauses_settle(&clauses, policy->defaults[KIND_CONNECT], host_lifts, NULL);
    bool answered = is_allowed_since(&clauses, request->tainted_ms);
    keep_clauses(&clauses, is_model);

    if (decision.verdict == VERDICT_DENY && (decision.rule || !request->address))
        return decision;
    if (policy->model_only && !clauses.count)
        return (struct decision){ .verdict = VERDICT_DENY, .rule = policy->model_only };
    if (request->address)
        return decide_address(policy, host, port, request->address);
    if (policy->after_secret && request->tainted && !clauses.count && !answered)
        return (struct decision){ VERDICT_ASK, policy->after_secret, true, false };
    return decision;
}

bool policy_host_matches(const char *pattern, const char *host)
{
    AUTO_FREE char *bytes = string_copy(pattern);
    for (char *at = bytes, *end = bytes + strlen(bytes); at < end; at++)
        if (*at == '*')
            *at = 0;
    return glob_matches((struct glob){ bytes, strlen(pattern) }, host, strlen(host));
}
