/* shadowed_rules.c - finds rules that can never win, by deciding a request made from each rule's
 * own pattern and seeing which rule answers it. */
#include "policies/parse/parse_internal.h"

#include "share/base/memory.h"

#include <string.h>

static bool is_path(const struct clause *clause)
{
    return clause->pattern.bytes[0] == '/';
}

static void spell_command(const struct clause *clause, struct string_list *argv)
{
    string_list_give(argv, glob_text(clause->pattern));
    for (size_t i = 0; i < clause->word_count; i++)
        string_list_give(argv, glob_text(clause->words[i]));
}

struct request *clause_example(const struct clause *clause)
{
    static const enum op ops[KIND_COUNT] = { OP_READ, OP_MODIFY, OP_EXEC, OP_CONNECT, OP_REQUEST };
    enum kind kind = clause->rule->kind;
    AUTO_FREE char *text = glob_text(clause->pattern);
    AUTO_FREE char *target = NULL;
    AUTO_STRINGS struct string_list argv = { 0 };
    if (kind == KIND_HTTP)
        target = string_format("%s %s", clause->method ? clause->method : "*", text);
    if (kind == KIND_CONNECT && !is_path(clause) && clause->port)
        target = string_format("%s:%u", text, clause->port);
    if (kind == KIND_EXEC)
        spell_command(clause, &argv);
    const struct rule_actor *by = clause->rule->by;
    AUTO_STRINGS struct string_list actor_argv = { 0 };
    if (by && by->programs)
        spell_command(by->programs, &actor_argv);
    struct request request = {
        .kind = kind,
        .op = ops[kind],
        .target = target ? target : text,
        .argv = argv,
        .actor = { .kind = by && by->agent ? ACTOR_AGENT : ACTOR_COMMAND, .argv = actor_argv },
    };
    return request_copy(&request);
}

static bool says_the_same(const struct rule *one, const struct rule *other)
{
    const char *rest = strpbrk(one->text, " \t");
    const char *other_rest = strpbrk(other->text, " \t");
    return rest && other_rest &&
           strcmp(rest + strspn(rest, " \t"), other_rest + strspn(other_rest, " \t")) == 0;
}

/* The rule that leaves the clause without effect, or NULL. */
static const struct rule *find_winner(const struct policy *policy, const struct clause *clause)
{
    const struct rule *rule = clause->rule;
    struct request *example = clause_example(clause);
    const struct rule *winner = policy_decide(policy, example).rule;
    request_free(example);
    if (!winner || winner->declines || winner->verdict == rule->verdict)
        return NULL;
    /* An `allow` that overrides an `ask` only at its root leaves the `ask` in force below, so only
     * one with the same text shadows it. */
    bool beaten = winner->verdict == VERDICT_DENY ||
                  (winner->verdict == VERDICT_ALLOW && rule->kind != KIND_EXEC && !winner->id &&
                   says_the_same(rule, winner));
    return beaten ? winner : NULL;
}

static bool has_proposed_deny(const struct pointer_list *clauses)
{
    for (size_t i = 0; i < clauses->count; i++) {
        const struct rule *rule = ((const struct clause *)clauses->items[i])->rule;
        if (rule->proposed && rule->verdict == VERDICT_DENY)
            return true;
    }
    return false;
}

/* A rule's clauses are next to each other. It is shadowed if all of them are. */
void shadowed_rules_warn(struct policy_builder *builder)
{
    struct clause *const *clauses = (struct clause *const *)builder->shadow_checks.items;
    size_t count = builder->shadow_checks.count, overridden = 0;
    bool shipped_too = has_proposed_deny(&builder->shadow_checks);
    const struct rule *new_deny = NULL, *example = NULL;
    for (size_t i = 0; i < count;) {
        const struct rule *rule = clauses[i]->rule, *winner = NULL;
        /* Profiles allow only commands that git runs internally, and a `deny` does not apply to
         * those. */
        bool checked = !rule->shipped || (shipped_too && rule->kind != KIND_EXEC);
        bool beaten = checked && rule->verdict != VERDICT_DENY;
        for (; i < count && clauses[i]->rule == rule; i++) {
            winner = beaten ? find_winner(builder->policy, clauses[i]) : NULL;
            beaten = winner != NULL;
        }
        if (!winner)
            continue;
        builder_warn(builder, rule, "can never win: `%.300s` (%s) overrides it", winner->text,
                     winner->origin);
        bool is_new = winner->proposed && winner->verdict == VERDICT_DENY && !rule->proposed;
        if (is_new && rule->verdict == VERDICT_ALLOW && !overridden++) {
            new_deny = winner;
            example = rule;
        }
    }
    if (!new_deny)
        return;
    AUTO_FREE char *more = string_format(" and %zu more", overridden - 1);
    builder_warn(builder, new_deny, "overrides `%.300s` (%s)%s, which can then never win",
                 example->text, example->origin, overridden > 1 ? more : "");
}
