#include "supervisor/net/inspect/request_check.h"

#include "share/base/host_name.h"
#include "share/base/ip_address.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/url_normalise.h"

/* The fields of one of the helper's messages. */
struct http_report {
    const char *method;
    const char *path;
    const char *reason;
};

struct request_check {
    const struct request_check_deps *deps;
    struct helper *helper;
    uint64_t id;
    struct process *process;
    struct command *command; /* that made the connection, and so counts as making its requests */
    bool by_agent;
    struct http_client client;
    char *target; /* of the request being decided */
    struct ticket *ticket;
    bool may_redial;
};

struct request_check *request_check_new(const struct request_check_deps *deps,
                                        struct helper *helper, uint64_t id, struct process *process,
                                        const struct http_client *client)
{
    struct request_check *check = memory_new(sizeof *check);
    *check = (struct request_check){ .deps = deps,
                                     .helper = helper,
                                     .id = id,
                                     .process = process_ref(process),
                                     .command = process_command(process),
                                     .by_agent = process_is_agent(process),
                                     .client = *client };
    return check;
}

const struct http_client *request_check_client(const struct request_check *check)
{
    return &check->client;
}

void request_check_free(struct request_check *check)
{
    if (check->ticket)
        queue_withdraw(check->ticket, false);
    process_unref(check->process);
    command_unref(check->command);
    free(check->target);
    free(check);
}

static void tell_helper(struct request_check *check, enum http_message_type type, const char *text)
{
    helper_send(check->helper, (struct message){ type, check->id, text, .size = strlen(text) });
}

static char *request_target(const char *method, const char *host, const char *path)
{
    return string_format("%s %s%s", method, host, path);
}

static struct request http_request(const struct request_check *check, const char *target)
{
    return (struct request){ .kind = KIND_HTTP,
                             .op = OP_REQUEST,
                             .target = target,
                             .actor = command_actor(check->command, check->by_agent) };
}

static void refuse(struct request_check *check, const struct request *request, const char *reason)
{
    struct ruling ruling = { .by = BY_DEFAULT };
    snprintf(ruling.reason, sizeof ruling.reason, "%.*s", MAX_REASON, reason);
    decide_record_refused(check->deps->decider, check->process, request, &ruling);
}

void request_check_refuse_connection(struct request_check *check, const char *reason)
{
    AUTO_FREE char *target = host_and_port(check->client.host, check->client.port);
    struct request request = { .kind = KIND_CONNECT, .op = OP_CONNECT, .target = target };
    refuse(check, &request, reason);
}

static char *explain(const struct request_check *check, const struct ruling *ruling)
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
    buffer_add_format(&text, "%.400s was refused %s", check->target, causes[ruling->by]);
    if (rule)
        buffer_add_format(&text, " (%.300s)", rule->text);
    if (reason)
        buffer_add_format(&text, ": %s", reason);
    return text_safe(text.data);
}

static void on_ruling(const struct ruling *ruling, void *data)
{
    struct request_check *check = data;
    struct request request = http_request(check, check->target);
    check->ticket = NULL;
    check->may_redial = ruling->decision.verdict == VERDICT_ALLOW;
    if (ruling->decision.verdict == VERDICT_ALLOW) {
        decide_record_allowed(check->deps->decider, check->process, &request, ruling, 0);
        tell_helper(check, HTTP_ALLOW, "");
        return;
    }
    decide_record_refused(check->deps->decider, check->process, &request, ruling);
    AUTO_FREE char *explanation = explain(check, ruling);
    tell_helper(check, HTTP_DENY, explanation);
}

static struct decision decide_target(const struct request_check *check, const struct policy *policy,
                                     const char *target)
{
    struct request request = http_request(check, target);
    return policy_decide(policy, &request);
}

static bool is_stricter(struct decision one, struct decision other)
{
    return one.verdict < other.verdict ||
           (one.verdict == other.verdict && one.sensitive && !other.sensitive);
}

/* Some servers take /a%2Fb and /a;x/b for /a/b, and others do not. The lax form is used if an
 * explicit rule for it is stricter. The default verdict for it is ignored, or no rule could allow
 * /a%2Fb. */
static char *strictest_path(const struct request_check *check, const struct policy *policy,
                            const struct http_report *report, const char *host)
{
    AUTO_BUFFER struct buffer lax_path = { 0 };
    url_add_lax(&lax_path, report->path);
    AUTO_FREE char *exact = request_target(report->method, host, report->path);
    if (text_equal(lax_path.data, report->path))
        return TAKE(exact);
    AUTO_FREE char *lax = request_target(report->method, host, lax_path.data);
    struct decision as_lax = decide_target(check, policy, lax);
    return as_lax.rule && is_stricter(as_lax, decide_target(check, policy, exact)) ? TAKE(lax)
                                                                                   : TAKE(exact);
}

/* Of the host's spellings that have a rule of their own, the strictest counts. A rule that matches
 * every host does not count as one, or overriding `ask http * *` would take an `allow` for each
 * spelling. */
static char *strictest_target(const struct request_check *check, const struct policy *policy,
                              const struct http_report *report, const char *host)
{
    AUTO_STRINGS struct string_list spellings = { 0 };
    host_name_add_policy_spellings(host, &spellings);
    char *chosen = strictest_path(check, policy, report, spellings.items[0]);
    if (spellings.count == 1)
        return chosen;
    AUTO_FREE char *elsewhere = strictest_path(check, policy, report, "invalid");
    const struct rule *for_any = decide_target(check, policy, elsewhere).rule;
    struct decision strictest = { 0 };
    for (size_t i = 0; i < spellings.count; i++) {
        AUTO_FREE char *target = strictest_path(check, policy, report, spellings.items[i]);
        struct decision decision = decide_target(check, policy, target);
        if (!decision.rule || decision.rule == for_any ||
            (strictest.rule && !is_stricter(decision, strictest)))
            continue;
        strictest = decision;
        free(chosen);
        chosen = TAKE(target);
    }
    return chosen;
}

static bool is_normal(const struct http_report *report)
{
    AUTO_BUFFER struct buffer normal = { 0 };
    return url_is_method(report->method) &&
           !url_normalise(report->path, strlen(report->path), &normal) &&
           text_equal(normal.data, report->path);
}

static void decide_request(struct request_check *check, const struct http_report *report)
{
    free(check->target);
    struct policy *policy = decider_policy(check->deps->decider);
    check->target = strictest_target(check, policy, report, check->client.host);
    policy_unref(policy);
    struct request request = http_request(check, check->target);
    AUTO_RULING struct ruling ruling = { 0 };
    decide(check->deps->decider, check->process, &request, &ruling);
    /* `default http` is for the hosts that the policy names. */
    if (check->client.optional && ruling.by == BY_DEFAULT)
        ruling.decision.verdict = VERDICT_ALLOW;
    if (ruling.decision.verdict == VERDICT_ASK)
        check->ticket =
            queue_ask(check->deps->queue, check->process, &request, &ruling, on_ruling, check);
    else
        on_ruling(&ruling, check);
}

static void withdraw(struct request_check *check)
{
    if (!check->ticket)
        return;
    queue_withdraw(TAKE(check->ticket), false);
    tell_helper(check, HTTP_DENY,
                "the client closed its side while the request waited for an answer");
}

static void record_refusal(struct request_check *check, const struct http_report *report)
{
    if (!is_normal(report)) {
        request_check_refuse_connection(check, report->reason);
        return;
    }
    AUTO_STRINGS struct string_list spellings = { 0 };
    host_name_add_policy_spellings(check->client.host, &spellings);
    AUTO_FREE char *target = request_target(report->method, spellings.items[0], report->path);
    struct request request = http_request(check, target);
    refuse(check, &request, report->reason);
}

static void redial(struct request_check *check)
{
    check->may_redial = false;
    int server = check->deps->redial(check->process, check->client.host, check->client.port,
                                     check->client.local, check->deps->data);
    if (server >= 0)
        fcntl(server, F_SETFL, O_NONBLOCK);
    helper_send(check->helper,
                (struct message){ HTTP_SERVER, check->id, .fds = { server }, server >= 0 });
}

static bool split_report(const struct message *message, struct http_report *report)
{
    const char *end = (const char *)message->bytes + message->size;
    report->method = message->bytes;
    report->path = report->method + strlen(report->method) + 1;
    if (report->path > end)
        return false;
    report->reason = report->path + strlen(report->path) + 1;
    return report->reason <= end;
}

bool request_check_receive(struct request_check *check, const struct message *message)
{
    struct http_report report;
    if (!split_report(message, &report))
        return false;
    if (message->type == HTTP_DECIDE && !check->ticket && is_normal(&report))
        decide_request(check, &report);
    else if (message->type == HTTP_HANG_UP)
        withdraw(check);
    else if (message->type == HTTP_REFUSED)
        record_refusal(check, &report);
    else if (message->type == HTTP_REDIAL && check->may_redial)
        redial(check);
    else
        return false;
    return true;
}
