#include "supervisor/net/dns/record_lookup.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/net/dns/dns_server.h"

#include <resolv.h>

enum { MAX_THREADS = 32, MAX_SERVICE_LABELS = 2, MAX_PORTS = 16 };

struct record_lookup {
    struct record_resolver *resolver;
    struct process *process;
    struct record_query query;
    record_lookup_done *done; /* NULL once it is cancelled */
    void *data;

    struct ticket *ticket;
    bool allowed;
    bool has_thread;
    struct buffer reply;
};

static void finish(void *data)
{
    struct record_lookup *lookup = data;
    lookup->resolver->threads -= lookup->has_thread;
    if (lookup->done)
        lookup->done(lookup->allowed ? &lookup->reply : NULL, lookup->data);
    process_unref(lookup->process);
    buffer_release(&lookup->reply);
    free(lookup);
}

static void *ask_name_servers(void *data)
{
    struct record_lookup *lookup = data;
    struct __res_state state = { 0 };
    if (res_ninit(&state) == 0) {
        uint8_t query[NS_PACKETSZ], reply[DNS_MAX_RECORDS_SIZE];
        int size = res_nmkquery(&state, ns_o_query, lookup->query.name.text, ns_c_in,
                                lookup->query.type, NULL, 0, NULL, query, sizeof query);
        if (size > 0)
            size = res_nsend(&state, query, size, reply, sizeof reply);
        if (size > 0 && (size_t)size <= sizeof reply)
            buffer_add(&lookup->reply, reply, (size_t)size);
        res_nclose(&state);
    }
    loop_post(lookup->resolver->loop, finish, lookup);
    return NULL;
}

/* The host that the name is about: example.com for _imap._tcp.example.com. */
static const char *host_of(const struct record_query *query)
{
    const char *host = query->name.text;
    for (int i = 0; i < MAX_SERVICE_LABELS && *host == '_' && strchr(host, '.'); i++)
        host = strchr(host, '.') + 1;
    return host;
}

/* Records the ruling under the whole name, and acts on it. */
static void on_ruling(const struct ruling *ruling, void *data)
{
    struct record_lookup *lookup = data;
    struct record_resolver *resolver = lookup->resolver;
    AUTO_FREE char *target = host_and_port(lookup->query.name.text, NS_DEFAULTPORT);
    struct request request = { KIND_CONNECT, OP_CONNECT, .target = target };
    lookup->ticket = NULL;
    lookup->allowed = ruling->decision.verdict == VERDICT_ALLOW;
    if (lookup->allowed)
        decide_record_allowed(resolver->decider, lookup->process, &request, ruling, 0);
    else
        decide_record_refused(resolver->decider, lookup->process, &request, ruling);

    pthread_t thread;
    lookup->has_thread = lookup->allowed && resolver->threads < MAX_THREADS &&
                         pthread_create(&thread, NULL, ask_name_servers, lookup) == 0;
    resolver->threads += lookup->has_thread;
    if (lookup->has_thread)
        pthread_detach(thread);
    else
        loop_post(resolver->loop, finish, lookup);
}

/* Replaces the ruling if the rules let the process connect to some port of the host. */
static void allow_for_any_port(struct record_lookup *lookup, struct ruling *ruling)
{
    uint16_t ports[MAX_PORTS];
    const char *host = host_of(&lookup->query);
    size_t count = policy_allowed_ports(ruling->policy, host, ports, MAX_PORTS);
    for (size_t i = 0; i < count && ruling->decision.verdict != VERDICT_ALLOW; i++) {
        AUTO_FREE char *target = host_and_port(host, ports[i]);
        AUTO_RULING struct ruling other = { 0 };
        decide_by_rules(lookup->resolver->decider, lookup->process,
                        &(struct request){ KIND_CONNECT, OP_CONNECT, .target = target }, &other);
        if (other.decision.verdict != VERDICT_ALLOW)
            continue;
        ruling_release(ruling);
        ruling_copy(ruling, &other);
    }
}

/* apt, Kerberos and gRPC try service names in passing, and do without. MongoDB's clients cannot. */
static bool is_worth_a_question(const struct record_query *query)
{
    return query->name.text[0] != '_' || text_starts(query->name.text, "_mongodb._tcp.");
}

static bool is_in_dns(const struct policy *policy, const char *host)
{
    struct ip_address address;
    return !host_name_is_local(host) && !ip_address_parse(host, &address) &&
           !dns_fixed_address(policy_settings(policy), host, &address);
}

struct record_lookup *record_lookup_start(struct record_resolver *resolver, struct process *process,
                                          const struct record_query *query,
                                          record_lookup_done *done, void *data)
{
    struct record_lookup *lookup = memory_new(sizeof *lookup);
    *lookup = (struct record_lookup){ resolver, process_ref(process), *query, done, .data = data };
    AUTO_FREE char *target = host_and_port(host_of(query), NS_DEFAULTPORT);
    struct request request = { KIND_CONNECT, OP_CONNECT, .target = target };
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(resolver->decider, process, &request, &ruling);
    if (!ruling.decision.rule || ruling.decision.verdict == VERDICT_ASK)
        allow_for_any_port(lookup, &ruling);

    bool allowed = ruling.decision.verdict == VERDICT_ALLOW;
    if (!is_in_dns(ruling.policy, host_of(query)) || (!allowed && !is_worth_a_question(query))) {
        loop_post(resolver->loop, finish, lookup);
        return lookup;
    }
    if (!allowed) {
        ruling_release(&ruling);
        decide(resolver->decider, process, &request, &ruling);
    }
    if (ruling.decision.verdict == VERDICT_ASK)
        lookup->ticket = queue_ask(resolver->queue, process, &request, &ruling, on_ruling, lookup);
    else
        on_ruling(&ruling, lookup);
    return lookup;
}

void record_lookup_cancel(struct record_lookup *lookup)
{
    lookup->done = NULL;
    if (!lookup->ticket)
        return;
    queue_withdraw(lookup->ticket, false);
    finish(lookup);
}
