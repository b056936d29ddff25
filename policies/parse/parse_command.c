/* parse_command.c - reads `exec` rules. */
#include "policies/parse/parse_internal.h"

#include "policies/redact/redact.h"
#include "share/base/text.h"

/* A clause is indexed by its program and the last literal word that any matching command
 * must contain; a guard's options may be spelled in other ways. One with no such word is indexed by
 * its program alone. */
void parse_command_index(struct policy_builder *builder, struct clause *clause)
{
    struct policy *policy = builder->policy;
    for (size_t i = clause->word_count; i-- > 0;) {
        struct glob word = clause->words[i];
        bool loose = *word.bytes == '-' && clause->rule->verdict != VERDICT_ALLOW;
        if (glob_is_wild(word) || loose || redact_hash_present(word.bytes))
            continue;
        struct command_word_key key = { builder_bucket(builder, &policy->programs, clause->pattern),
                                        stable_hash(word.bytes, word.size) };
        clause->next = hash_table_put(&policy->commands, &key, sizeof key, clause);
        return;
    }
    builder_index(builder, &policy->programs, clause);
}

struct clause *parse_command_words(struct policy_builder *builder, const struct rule *rule,
                                   const struct policy_token *words, size_t count)
{
    bool open_ended = count && !words[count - 1].quoted && text_equal(words[count - 1].text, "...");
    count -= open_ended;
    if (!count || !*words->text) {
        builder_error(builder, "name a program, or * for any");
        return NULL;
    }
    if (count == 1 && strchr(words->text, ' ') && !strchr(words->text, '/'))
        builder_warn(builder, rule, "names one program with a space; leave out the quotes");

    for (size_t i = 0; i < count; i++)
        parse_warn_of_pattern(builder, rule, &words[i], i == 0);
    struct clause *clause =
        builder_clause(builder, rule, rule->verdict == VERDICT_ALLOW ? words->glob : words->loose);
    clause->open_ended = open_ended;
    clause->word_count = count - 1;
    clause->words = builder_new(builder, count * sizeof *clause->words);
    for (size_t i = 1; i < count; i++)
        clause->words[i - 1] =
            builder_glob(builder, rule->verdict == VERDICT_ALLOW ? words[i].glob : words[i].loose);
    if (strchr(words->text, '/') && parse_path_pattern(builder, words, clause) < 0)
        return NULL;
    return clause;
}

int parse_command_rule(struct policy_builder *builder, struct rule *rule,
                       const struct policy_token *words, size_t count)
{
    if (count > 1 && rule->verdict == VERDICT_ASK && !words[count - 1].quoted &&
        text_equal(words[count - 1].text, "--except-harmless")) {
        rule->except_harmless = true;
        count--;
    }
    struct clause *clause = parse_command_words(builder, rule, words, count);
    if (!clause)
        return -EINVAL;
    if (strchr(words->text, '/'))
        parse_path_index(builder, clause);
    else
        parse_command_index(builder, clause);
    pointer_list_add(&builder->shadow_checks, clause);
    return 0;
}
