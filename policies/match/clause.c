#include "policies/match/clause.h"

#include "policies/match/actor.h"

struct ask_override {
    const struct rule *allow;
    const struct rule *decline;
    bool shipped; /* a built-in profile allows it, so the file is not a secret */
};

static struct ask_override find_override(const struct policy *policy, const struct actor *actor,
                                         const struct pointer_list *clauses,
                                         const struct clause *ask, overrides_function *overrides,
                                         const void *data)
{
    struct ask_override override = { 0 };
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        const struct rule *rule = clause->rule;
        if ((rule->verdict != VERDICT_ALLOW && !rule->declines) || !overrides(clause, ask, data) ||
            !actor_within(policy, actor, rule, ask->rule))
            continue;
        *(rule->declines ? &override.decline : &override.allow) = rule;
        override.shipped |= rule->shipped && !rule->declines;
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

struct decision clause_decide(const struct policy *policy, const struct actor *actor,
                              struct pointer_list *clauses, enum verdict fallback,
                              overrides_function *overrides, const void *data)
{
    const struct rule *deny = NULL, *ask = NULL, *allow = NULL, *decline = NULL;
    const struct rule *overriding_allow = NULL, *overriding_decline = NULL, *untrusted_ask = NULL;
    bool secret = false, by_content = true, guards_reading = false, always_asks = false;
    keep_for_actor(policy, actor, clauses);
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        const struct rule *rule = clause->rule;
        if (rule->verdict != VERDICT_ASK) {
            report(rule->verdict == VERDICT_ALLOW ? &allow
                   : rule->declines               ? &decline
                                                  : &deny,
                   rule);
            continue;
        }
        struct ask_override override =
            find_override(policy, actor, clauses, clause, overrides, data);
        secret |= rule->kind == KIND_READ && !override.shipped;
        if (override.allow)
            overriding_allow = override.allow;
        else if (override.decline)
            overriding_decline = override.decline;
        else
            report(rule->untrusted ? &untrusted_ask : &ask, rule);
        if (!override.allow && !override.decline) {
            by_content &= rule->shipped;
            always_asks |= rule->guards_policy;
            guards_reading |= rule->kind == KIND_READ;
        }
    }
    /* An untrusted `ask` may only tighten, so it is ignored where the request would otherwise be
     * denied. */
    bool refused =
        overriding_decline || (!overriding_allow && !allow &&
                               (fallback == VERDICT_DENY || (decline && fallback == VERDICT_ASK)));
    if (untrusted_ask && !refused && (!ask || (untrusted_ask->by && !ask->by)))
        ask = untrusted_ask;
    const struct rule *ranked[] = { deny,
                                    ask,
                                    overriding_decline,
                                    overriding_allow,
                                    allow,
                                    fallback == VERDICT_ALLOW ? NULL : decline };
    for (size_t i = 0; i < sizeof ranked / sizeof *ranked; i++) {
        if (!ranked[i])
            continue;
        bool asks = ranked[i]->verdict == VERDICT_ASK;
        return (struct decision){
            .verdict = ranked[i]->verdict,
            .rule = ranked[i],
            .sensitive = asks,
            .secret = secret,
            .by_content = asks && by_content,
            .guards_reading = asks && guards_reading,
            .always_asks = always_asks,
            .in_allowed = asks && (allow || fallback == VERDICT_ALLOW),
        };
    }
    return (struct decision){ .verdict = fallback };
}
