/* parse_actor.c - reads the --by at the end of a rule. */
#include "policies/parse/parse_internal.h"

#include "share/base/text.h"

static bool is_bare(const struct policy_token *word, const char *keyword)
{
    return word->quoting[0] == QUOTING_BARE && !word->quoted && !strcasecmp(word->text, keyword);
}

size_t parse_find_actor(const struct rule *rule, const struct policy_token *words, size_t count)
{
    /* With nothing after it, --by can only be a command's own word. */
    size_t end = count - (count && rule->kind == KIND_EXEC);
    for (size_t i = 0; i < end; i++)
        if (is_bare(&words[i], "--by"))
            return i;
    return count;
}

static int parse_program(struct policy_builder *builder, struct rule *rule,
                         const struct policy_token *words, size_t count)
{
    struct clause *clause = parse_command_words(builder, rule, words, count);
    if (!clause)
        return -EINVAL;
    clause->is_actor = true;
    clause->next = rule->by->programs;
    rule->by->programs = clause;
    if (strchr(words->text, '/'))
        parse_path_index(builder, clause);
    return 0;
}

int parse_actor(struct policy_builder *builder, struct rule *rule, const struct policy_token *words,
                size_t count)
{
    if (!count || *words->text == '-')
        return builder_error(builder, "after --by comes `agent`, or a program and its words");
    for (size_t i = 1; i < count; i++)
        if (is_bare(&words[i], "--by") || is_bare(&words[i], "--except-packages") ||
            is_bare(&words[i], "--this-run"))
            return builder_error(builder,
                                 "a rule ends with one --by; quote the %s if it is the program's",
                                 words[i].text);
    rule->by = builder_new(builder, sizeof *rule->by);
    rule->by->agent = is_bare(words, "agent");
    builder->policy->names_actors = true;
    if (rule->by->agent && count > 1)
        return builder_error(builder, "`--by agent` takes no words; quote 'agent' if it is a "
                                      "program's name");
    if (rule->by->agent)
        return 0;
    struct rule as_command = *rule;
    as_command.kind = KIND_EXEC;
    if (stray_syntax_check(builder, &as_command, words, count) < 0)
        return -EINVAL;
    return parse_with_patterns(builder, rule, parse_program, words, count);
}
