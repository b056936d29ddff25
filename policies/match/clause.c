#include "policies/match/clause.h"

#include "policies/match/actor.h"
#include "policies/match/policy_internal.h"
#include "share/base/text.h"

struct ask_override {
    const struct rule *allow;
    const struct rule *decline;
    bool masked;  /* a `mask` line overrides it */
    bool shipped; /* a built-in profile allows it, so the file is not a secret */
};

/* For any other request a `mask` line is an `ask`. */
static bool masks_read(const struct rule *rule, const struct request *request)
{
    return rule->masks && request->kind == KIND_READ &&
           (request->maskable || request->no_credential);
}

static bool may_lift(const struct policy *policy, const struct rule *rule, const struct rule *ask)
{
    bool reveals = rule->verdict == VERDICT_ALLOW && ask->kind == KIND_READ;
    return !policy->keeps_secrets || !reveals ||
           (rule->shipped && !rule->by && text_equal(rule->origin, "base"));
}

static struct ask_override find_override(const struct policy *policy, const struct request *request,
                                         const struct pointer_list *clauses,
                                         const struct clause *ask, overrides_function *overrides,
                                         const void *data)
{
    struct ask_override override = { 0 };
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        const struct rule *rule = clause->rule;
        if ((rule->verdict != VERDICT_ALLOW && !rule->declines && !masks_read(rule, request)) ||
            !overrides(clause, ask, data) || !may_lift(policy, rule, ask->rule) ||
            !actor_within(policy, &request->actor, rule, ask->rule))
            continue;
        override.masked |= rule->masks;
        if (!rule->masks)
            *(rule->declines ? &override.decline : &override.allow) = rule;
        override.shipped |= rule->shipped && rule->verdict == VERDICT_ALLOW;
    }
    return override;
}

static void keep_for_actor(const struct policy *policy, const struct actor *actor,
                           struct pointer_list *clauses)
{
    size_t kept = 0;
    for (size_t i = 0; i < clauses->count; i++) {
        const struct rule *rule = ((const struct clause *)clauses->items[i])->rule;
        if (!rule->by || actor_matches(policy, actor, rule))
            clauses->items[kept++] = clauses->items[i];
    }
    clauses->count = kept;
}

/* Makes the rule the one that is reported for its rank. */
static void report(const struct rule **rank, const struct rule *rule)
{
    const struct rule *before = *rank;
    if (!before || !(before->own || (before->verdict == VERDICT_ASK && before->by && !rule->by)))
        *rank = rule;
}

/* The rule to report for each rank, and what the matching `ask` rules imply for a question. */
struct ranks {
    const struct rule *deny, *ask, *untrusted_ask, *mask, *allow, *decline;
    const struct rule *overriding_allow, *overriding_decline;
    struct decision asks;
};

static void rank_ask(struct ranks *ranks, const struct rule *rule, const struct request *request,
                     struct ask_override override)
{
    struct decision *asks = &ranks->asks;
    bool overridden = override.allow || override.decline;
    asks->by_credential |= rule->if_credential;
    if (masks_read(rule, request) && !overridden) {
        report(&ranks->mask, rule);
        return;
    }
    if (rule->if_credential && request->no_credential)
        return;
    asks->secret |= rule->kind == KIND_READ && !override.shipped;
    if (override.allow)
        ranks->overriding_allow = override.allow;
    else if (override.decline)
        ranks->overriding_decline = override.decline;
    if (overridden || override.masked)
        return;
    report(rule->untrusted ? &ranks->untrusted_ask : &ranks->ask, rule);
    asks->by_content &= rule->shipped || rule->masks;
    asks->only_masks &= rule->masks;
    asks->always_asks |= rule->guards_policy;
    asks->guards_reading |= rule->kind == KIND_READ;
}

static struct decision decide_by_rank(struct ranks *ranks, const struct request *request,
                                      enum verdict fallback)
{
    bool allowed = ranks->allow || ranks->mask;
    /* An untrusted `ask` may only tighten, so it is ignored where the request would otherwise be
     * denied. */
    bool refused = ranks->overriding_decline ||
                   (!ranks->overriding_allow && !allowed &&
                    (fallback == VERDICT_DENY || (ranks->decline && fallback == VERDICT_ASK)));
    const struct rule *untrusted = ranks->untrusted_ask;
    if (untrusted && !refused && (!ranks->ask || (untrusted->by && !ranks->ask->by)))
        ranks->ask = untrusted;
    if (ranks->ask && !ranks->deny) {
        struct decision question = ranks->asks;
        question.rule = ranks->ask;
        question.in_allowed = ranks->allow || fallback == VERDICT_ALLOW;
        return question;
    }
    const struct rule *rule = ranks->deny ?: ranks->overriding_decline ?: ranks->mask ?:
                              ranks->overriding_allow ?: ranks->allow ?:
                              fallback == VERDICT_ALLOW ? NULL : ranks->decline;
    bool masks = rule && rule->masks;
    return (struct decision){ .verdict = masks  ? VERDICT_ALLOW
                                         : rule ? rule->verdict
                                                : fallback,
                              .rule = rule,
                              .secret = rule && !masks && ranks->asks.secret,
                              .masked = masks && !request->no_credential,
                              .by_credential = ranks->asks.by_credential && !ranks->deny };
}

struct decision clause_decide(const struct policy *policy, const struct request *request,
                              struct pointer_list *clauses, enum verdict fallback,
                              overrides_function *overrides, const void *data)
{
    struct ranks ranks = {
        .asks = { VERDICT_ASK, .sensitive = true, .by_content = true, .only_masks = true },
    };
    keep_for_actor(policy, &request->actor, clauses);
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        const struct rule *rule = clause->rule;
        if (rule->verdict == VERDICT_ASK)
            rank_ask(&ranks, rule, request,
                     find_override(policy, request, clauses, clause, overrides, data));
        else
            report(rule->verdict == VERDICT_ALLOW ? &ranks.allow
                   : rule->declines               ? &ranks.decline
                                                  : &ranks.deny,
                   rule);
    }
    return decide_by_rank(&ranks, request, fallback);
}
