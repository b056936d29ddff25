#include "policies/match/clause.h"

struct lifting {
    const struct rule *allow;
    const struct rule *decline;
    bool shipped; /* by a profile, which thereby says that the file is no secret */
};

static struct lifting find_lifting(const struct list *clauses, const struct clause *ask,
                                   lifts_function *lifts, const void *data)
{
    struct lifting lifting = { 0 };
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        const struct rule *rule = clause->rule;
        if ((rule->verdict != VERDICT_ALLOW && !rule->declines) || !lifts(clause, ask, data))
            continue;
        *(rule->declines ? &lifting.decline : &lifting.allow) = rule;
        lifting.shipped |= rule->shipped && !rule->declines;
    }
    return lifting;
}

struct decision clauses_settle(const struct list *clauses, enum verdict fallback,
                               lifts_function *lifts, const void *data)
{
    const struct rule *deny = NULL, *ask = NULL, *allow = NULL, *decline = NULL;
    const struct rule *lifting_allow = NULL, *lifting_decline = NULL, *untrusted_ask = NULL;
    bool secret = false;
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        const struct rule *rule = clause->rule;
        if (rule->verdict != VERDICT_ASK) {
            *(rule->verdict == VERDICT_ALLOW ? &allow : rule->declines ? &decline : &deny) = rule;
            continue;
        }
        struct lifting lifting = find_lifting(clauses, clause, lifts, data);
        secret |= rule->kind == KIND_READ && !lifting.shipped;
        if (lifting.allow)
            lifting_allow = lifting.allow;
        else if (lifting.decline)
            lifting_decline = lifting.decline;
        else
            *(rule->untrusted ? &untrusted_ask : &ask) = rule;
    }
    /* Making a question of a refusal would loosen the policy. */
    bool refused =
        lifting_decline || (!lifting_allow && !allow &&
                            (fallback == VERDICT_DENY || (decline && fallback == VERDICT_ASK)));
    if (!ask && !refused)
        ask = untrusted_ask;
    const struct rule *ranked[] = {
        deny, ask, lifting_decline, lifting_allow, allow, fallback == VERDICT_ALLOW ? NULL : decline
    };
    for (size_t i = 0; i < sizeof ranked / sizeof *ranked; i++)
        if (ranked[i])
            return (struct decision){ ranked[i]->verdict, ranked[i],
                                      ranked[i]->verdict == VERDICT_ASK, secret };
    return (struct decision){ .verdict = fallback };
}
