#include "policies/match/clause.h"

struct ask_override {
    const struct rule *allow;
    const struct rule *decline;
    bool shipped; /* a built-in profile allows it, so the file is not a secret */
};

static struct ask_override find_override(const struct pointer_list *clauses,
                                         const struct clause *ask, overrides_function *overrides,
                                         const void *data)
{
    struct ask_override override = { 0 };
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        const struct rule *rule = clause->rule;
        if ((rule->verdict != VERDICT_ALLOW && !rule->declines) || !overrides(clause, ask, data))
            continue;
        *(rule->declines ? &override.decline : &override.allow) = rule;
        override.shipped |= rule->shipped && !rule->declines;
    }
    return override;
}

struct decision clause_decide(const struct pointer_list *clauses, enum verdict fallback,
                              overrides_function *overrides, const void *data)
{
    const struct rule *deny = NULL, *ask = NULL, *allow = NULL, *decline = NULL;
    const struct rule *overriding_allow = NULL, *overriding_decline = NULL, *untrusted_ask = NULL;
    bool secret = false;
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        const struct rule *rule = clause->rule;
        if (rule->verdict != VERDICT_ASK) {
            *(rule->verdict == VERDICT_ALLOW ? &allow : rule->declines ? &decline : &deny) = rule;
            continue;
        }
        struct ask_override override = find_override(clauses, clause, overrides, data);
        secret |= rule->kind == KIND_READ && !override.shipped;
        if (override.allow)
            overriding_allow = override.allow;
        else if (override.decline)
            overriding_decline = override.decline;
        else
            *(rule->untrusted ? &untrusted_ask : &ask) = rule;
    }
    /* An untrusted `ask` may only tighten, so it is ignored where the request would otherwise be
     * denied. */
    bool refused =
        overriding_decline || (!overriding_allow && !allow &&
                               (fallback == VERDICT_DENY || (decline && fallback == VERDICT_ASK)));
    if (!ask && !refused)
        ask = untrusted_ask;
    const struct rule *ranked[] = { deny,
                                    ask,
                                    overriding_decline,
                                    overriding_allow,
                                    allow,
                                    fallback == VERDICT_ALLOW ? NULL : decline };
    for (size_t i = 0; i < sizeof ranked / sizeof *ranked; i++)
        if (ranked[i])
            return (struct decision){ ranked[i]->verdict, ranked[i],
                                      ranked[i]->verdict == VERDICT_ASK, secret };
    return (struct decision){ .verdict = fallback };
}
