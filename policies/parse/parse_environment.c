#include "policies/parse/parse_environment.h"

#include "policies/parse/setting_winner.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>

static size_t name_size(const char *text, const char *also)
{
    size_t size = 0;
    while (text[size] && (isalpha((unsigned char)text[size]) || strchr(also, text[size]) ||
                          (size && isdigit((unsigned char)text[size]))))
        size++;
    return size;
}

bool parse_is_variable(const char *text)
{
    return *text && !text[name_size(text, "_")];
}

bool parse_is_assignment(const char *text)
{
    size_t size = name_size(text, "_");
    return size && text[size] == '=';
}

/* Removes the entry NAME or NAME=VALUE, and adds another unless that is NULL. */
static void replace_entry(struct string_list *entries, const char *name, const char *entry)
{
    AUTO_STRINGS struct string_list before = *entries;
    *entries = (struct string_list){ 0 };
    for (size_t i = 0; i < before.count; i++)
        if (!text_starts(before.items[i], name) || !strchr("=", before.items[i][strlen(name)]))
            string_list_give(entries, TAKE(before.items[i]));
    if (entry)
        string_list_add(entries, entry);
}

static void set_for_all(struct policy_builder *builder, const char *name, const char *text,
                        bool agent_only)
{
    struct settings *settings = &builder->policy->settings;
    struct string_list *env = &settings->env;
    const struct setting_winner *winner = setting_compete(builder, "env", name, env->count);
    if (!winner)
        return;
    replace_entry(&settings->agent_env, name, agent_only ? name : NULL);
    if (settings->command_env.count && winner->rank < setting_rank(builder, "command env", name))
        replace_entry(&settings->command_env, name, NULL);
    if (winner->index == env->count) {
        string_list_add(env, text);
    } else {
        free(env->items[winner->index]);
        env->items[winner->index] = string_copy(text);
    }
}

/* A `--by commands` line does not affect the agent, so it never replaces another `env` line for
 * that name. It is dropped if a line of higher precedence sets the name. */
static void set_for_commands(struct policy_builder *builder, const char *name, const char *text)
{
    if (setting_line_rank(builder->line) <= setting_rank(builder, "env", name) &&
        setting_compete(builder, "command env", name, 0))
        replace_entry(&builder->policy->settings.command_env, name, text);
}

int parse_environment(struct policy_builder *builder, const struct policy_token *words,
                      size_t count)
{
    bool has_actor = count > 2 && !strcasecmp(words[count - 2].text, "--by");
    bool agent_only = has_actor && !strcasecmp(words[count - 1].text, "agent");
    bool commands_only = has_actor && !strcasecmp(words[count - 1].text, "commands");
    for (size_t i = 0; i < count - (agent_only || commands_only ? 2 : 0); i++) {
        const char *text = words[i].text;
        if (!parse_is_assignment(text) && (!*text || text[name_size(text, "_*")]))
            return USAGE_ERROR;
        AUTO_FREE char *name = memory_copy(text, strcspn(text, "="));
        if (commands_only && (!parse_is_assignment(text) || text_equal(name, "PATH")))
            return builder_error(builder,
                                 "`--by commands` takes NAME=VALUE, for any name but PATH");
        if (commands_only)
            set_for_commands(builder, name, text);
        else
            set_for_all(builder, name, text, agent_only);
    }
    return 0;
}
