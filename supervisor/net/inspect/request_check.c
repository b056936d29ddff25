#include "supervisor/net/inspect/request_check.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/net/dns/synthetic_ip.h"
#include "supervisor/net/net.h"

struct judge {
    struct parts *parts;
    struct channel *channel;
    uint64_t id;
    struct process *process;
    char *host;
    uint16_t port;
    bool local;
    char *target; /* of the request being judged */
    struct ticket *ticket;
    bool may_redial;
};

struct judge *judge_new(struct parts *parts, struct channel *channel, uint64_t id,
                        struct process *process, const char *host, uint16_t port, bool local)
{
    struct judge *judge = memory_new(sizeof *judge);
    *judge = (struct judge){ .parts = parts,
                             .channel = channel,
                             .id = id,
                             .process = process_ref(process),
                             .host = string_copy(host),
                             .port = port,
                             .local = local };
    return judge;
}

void judge_free(struct judge *judge)
{
    if (judge->ticket)
        queue_withdraw(judge->ticket, false);
    process_unref(judge->process);
    free(judge->host);
    free(judge->target);
    free(judge);
}

static char *request_target(const char *method, const char *host, const char *path)
{
    return string_format("%s %s%s", method, host, path);
}

static struct request http_request(const char *target)
{
    return (struct request){ .kind = KIND_HTTP, .op = OP_REQUEST, .target = target };
}

static void refuse(struct judge *judge, const struct request *request, const char *reason)
{
    struct ruling ruling = { .by = BY_DEFAULT };
    snprintf(ruling.reason, sizeof ruling.reason, "%.*s", MAX_REASON, reason);
    gate_refuse(judge->parts->gate, judge->process, request, &ruling);
}

void judge_refuse_connection(struct judge *judge, const char *reason)
{
    AUTO_FREE char *target = address_target(judge->host, judge->port);
    struct request request = { .kind = KIND_CONNECT, .op = OP_CONNECT, .target = target };
    refuse(judge, &request, reason);
}

static char *explain(const struct judge *judge, const struct ruling *ruling)
{
    static const char *const causes[BY_COUNT] = {
        [BY_RULE] = "by a rule",
        [BY_DEFAULT] = "as no rule allows it",
        [BY_PERSON] = "by the user",
        [BY_TIMEOUT] = "as nobody answered in time",
        [BY_UNATTENDED] = "as it needs an answer and nobody is there to ask",
    };
    const struct rule *rule = ruling->by == BY_RULE ? ruling->decision.rule : NULL;
    const char *reason = *ruling->reason ? ruling->reason : rule ? rule->reason : NULL;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_format(&text, "%.400s was refused %s", judge->target, causes[ruling->by]);
    if (rule)
        buffer_add_format(&text, " (%.300s)", rule->text);
    if (reason)
        buffer_add_format(&text, ": %s", reason);
    return text_safe(text.data);
}

static void settle(const struct ruling *ruling, void *data)
{
    struct judge *judge = data;
    struct request request = http_request(judge->target);
    judge->ticket = NULL;
    judge->may_redial = ruling->decision.verdict == VERDICT_ALLOW;
    if (ruling->decision.verdict == VERDICT_ALLOW) {
        gate_record(judge->parts->gate, judge->process, &request, ruling, 0);
        channel_send(judge->channel, judge->id, PACKET_ALLOW, NULL, -1);
        return;
    }
    gate_refuse(judge->parts->gate, judge->process, &request, ruling);
    AUTO_FREE char *explanation = explain(judge, ruling);
    channel_send(judge->channel, judge->id, PACKET_DENY, explanation, -1);
}

static struct decision decide(const struct policy *policy, const char *target)
{
    struct request request = http_request(target);
    return policy_decide(policy, &request);
}

static bool is_stricter(struct decision one, struct decision other)
{
    return one.verdict < other.verdict ||
           (one.verdict == other.verdict && one.sensitive && !other.sensitive);
}

/* Some servers take /a%2Fb and /a;x/b for /a/b, and others do not. That reading counts where a rule
 * written for it is stricter; to hold it to the default too would defeat every rule for /a%2Fb. */
static char *strictest_path(const struct policy *policy, const struct packet *packet,
                            const char *host)
{
    AUTO_BUFFER struct buffer lax_path = { 0 };
    target_add_lax(&lax_path, packet->path);
    AUTO_FREE char *exact = request_target(packet->method, host, packet->path);
    if (text_equal(lax_path.data, packet->path))
        return TAKE(exact);
    AUTO_FREE char *lax = request_target(packet->method, host, lax_path.data);
    struct decision as_lax = decide(policy, lax);
    return as_lax.rule && is_stricter(as_lax, decide(policy, exact)) ? TAKE(lax) : TAKE(exact);
}

/* Of the host's spellings that have a rule of their own, the strictest counts. A rule that holds
 * for any host is nobody's own, or an `allow` would have to lift `ask http * *` in each of them. */
static char *strictest_target(const struct policy *policy, const struct packet *packet,
                              const char *host)
{
    AUTO_STRINGS struct string_list spellings = { 0 };
    name_add_policy_spellings(host, &spellings);
    char *chosen = strictest_path(policy, packet, spellings.items[0]);
    if (spellings.count == 1)
        return chosen;
    AUTO_FREE char *elsewhere = strictest_path(policy, packet, "invalid");
    const struct rule *for_any = decide(policy, elsewhere).rule;
    struct decision strictest = { 0 };
    for (size_t i = 0; i < spellings.count; i++) {
        AUTO_FREE char *target = strictest_path(policy, packet, spellings.items[i]);
        struct decision decision = decide(policy, target);
        if (!decision.rule || decision.rule == for_any ||
            (strictest.rule && !is_stricter(decision, strictest)))
            continue;
        strictest = decision;
        free(chosen);
        chosen = TAKE(target);
    }
    return chosen;
}

static bool is_normal(const struct packet *packet)
{
    AUTO_BUFFER struct buffer normal = { 0 };
    return target_is_method(packet->method) &&
           !target_normalise(packet->path, strlen(packet->path), &normal) &&
           text_equal(normal.data, packet->path);
}

static void judge_request(struct judge *judge, const struct packet *packet)
{
    free(judge->target);
    struct policy *policy = gate_policy(judge->parts->gate);
    judge->target = strictest_target(policy, packet, judge->host);
    policy_unref(policy);
    struct request request = http_request(judge->target);
    AUTO_RULING struct ruling ruling = { 0 };
    gate_judge(judge->parts->gate, judge->process, &request, &ruling);
    if (ruling.decision.verdict == VERDICT_ASK)
        judge->ticket =
            queue_ask(judge->parts->queue, judge->process, &request, &ruling, settle, judge);
    else
        settle(&ruling, judge);
}

static void withdraw(struct judge *judge)
{
    if (!judge->ticket)
        return;
    queue_withdraw(TAKE(judge->ticket), false);
    channel_send(judge->channel, judge->id, PACKET_DENY,
                 "the client closed its side while the request waited for an answer", -1);
}

static void record_refusal(struct judge *judge, const struct packet *packet)
{
    if (!is_normal(packet)) {
        judge_refuse_connection(judge, packet->text);
        return;
    }
    AUTO_STRINGS struct string_list spellings = { 0 };
    name_add_policy_spellings(judge->host, &spellings);
    AUTO_FREE char *target = request_target(packet->method, spellings.items[0], packet->path);
    struct request request = http_request(target);
    refuse(judge, &request, packet->text);
}

static void redial(struct judge *judge)
{
    judge->may_redial = false;
    int server =
        net_redial(judge->parts->net, judge->process, judge->host, judge->port, judge->local);
    if (server >= 0)
        fcntl(server, F_SETFL, O_NONBLOCK);
    channel_send(judge->channel, judge->id, PACKET_SERVER, NULL, server < 0 ? -1 : server);
}

bool judge_hear(struct judge *judge, const struct packet *packet)
{
    if (packet->type == PACKET_JUDGE && !judge->ticket && is_normal(packet))
        judge_request(judge, packet);
    else if (packet->type == PACKET_HANG_UP)
        withdraw(judge);
    else if (packet->type == PACKET_REFUSED)
        record_refusal(judge, packet);
    else if (packet->type == PACKET_REDIAL && judge->may_redial)
        redial(judge);
    else
        return false;
    return true;
}
