/* shadowed_rules.c - finds rules that can never win, by deciding a request made from each rule's
 * own pattern and seeing which rule answers it. */
#include "policies/parse/parse_internal.h"

#include "share/base/memory.h"

#include <string.h>

static bool is_path(const struct clause *clause)
{
    return clause->pattern.bytes[0] == '/';
}

static struct decision try_clause(const struct policy *policy, const struct clause *clause)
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
        string_list_add(&argv, text);
    for (size_t i = 0; i < clause->word_count; i++)
        string_list_give(&argv, glob_text(clause->words[i]));
    struct request request = {
        .kind = kind, .op = ops[kind], .target = target ? target : text, .argv = argv
    };
    return policy_decide(policy, &request);
}

static bool says_the_same(const struct rule *one, const struct rule *other)
{
    const char *rest = strpbrk(one->text, " \t");
    const char *other_rest = strpbrk(other->text, " \t");
    return rest && other_rest &&
           strcmp(rest + strspn(rest, " \t"), other_rest + strspn(other_rest, " \t")) == 0;
}

void shadowed_rules_warn(struct policy_builder *builder)
{
    for (size_t i = 0; i < builder->shadow_checks.count; i++) {
        const struct clause *clause = builder->shadow_checks.items[i];
        const struct rule *rule = clause->rule;
        if (rule->shipped || rule->verdict == VERDICT_DENY)
            continue;
        const struct rule *winner = try_clause(builder->policy, clause).rule;
        if (!winner || winner->declines || winner->verdict == rule->verdict)
            continue;
        /* An `allow` that overrides an `ask` only at its root leaves the `ask` in force below,
         * so only one with the same text shadows it. */
        bool beaten = winner->verdict == VERDICT_DENY ||
                      (winner->verdict == VERDICT_ALLOW && rule->kind != KIND_EXEC && !winner->id &&
                       says_the_same(rule, winner));
        if (beaten)
            builder_warn(builder, rule, "can never win: `%.300s` (%s) overrides it", winner->text,
                         winner->origin);
    }
}
