#include "policies/match/policy_internal.h"

#include "policies/redact/redact.h"
#include "share/base/text.h"

struct policy *policy_ref(struct policy *policy)
{
    atomic_fetch_add_explicit(&policy->references, 1, memory_order_relaxed);
    return policy;
}

static void settings_release(struct settings *settings)
{
    for (size_t i = 0; i < settings->secret_count; i++) {
        string_list_release(&settings->secrets[i].hosts);
        string_list_release(&settings->secrets[i].command);
    }
    string_list_release(&settings->env);
    string_list_release(&settings->agent_env);
    string_list_release(&settings->command_env);
    for (size_t i = 0; i < settings->agent_count; i++)
        string_list_release(&settings->agents[i].excepted);
    for (size_t i = 0; i < settings->arguments_count; i++) {
        string_list_release(&settings->arguments[i].variables);
        string_list_release(&settings->arguments[i].words);
    }
    free(settings->agents);
    free(settings->arguments);
    string_list_release(&settings->notify);
    string_list_release(&settings->undo_skipped);
    free(settings->hosts);
    free(settings->secrets);
    free(settings->published);
    free(settings->privates);
    string_list_release(&settings->copies);
    free(settings->startup);
}

void policy_unref(struct policy *policy)
{
    if (!policy || atomic_fetch_sub_explicit(&policy->references, 1, memory_order_acq_rel) != 1)
        return;
    path_trie_release(&policy->files);
    path_trie_release(&policy->packages);
    path_trie_release(&policy->sockets);
    path_trie_release(&policy->requests);
    glob_index_release(&policy->hosts);
    glob_index_release(&policy->programs);
    glob_index_release(&policy->inspected);
    hash_table_release(&policy->networks, NULL);
    hash_table_release(&policy->commands, NULL);
    settings_release(&policy->settings);
    pointer_list_release(&policy->lines);
    arena_release(&policy->memory);
    free(policy->path_rules);
    free(policy);
}

void policy_release(struct policy **policy)
{
    policy_unref(TAKE(*policy));
}

struct decision policy_decide(const struct policy *policy, const struct request *request)
{
    switch (request->kind) {
    case KIND_READ:
    case KIND_WRITE:
        return policy_decide_path(policy, request);
    case KIND_EXEC:
        return policy_decide_command(policy, request);
    case KIND_CONNECT:
        return policy_decide_host(policy, request);
    case KIND_HTTP:
        return policy_decide_http(policy, request);
    default:
        return (struct decision){ .verdict = VERDICT_DENY };
    }
}

bool policy_names_actors(const struct policy *policy)
{
    return policy->names_actors;
}

bool policy_anyone_can_write(const struct policy *policy, const char *path)
{
    struct request write = { KIND_WRITE, OP_MODIFY, .target = path, .no_credential = true,
                             .actor.kind = ACTOR_ANYONE };
    return policy_decide_path(policy, &write).verdict == VERDICT_ALLOW;
}

const struct settings *policy_settings(const struct policy *policy)
{
    return &policy->settings;
}

const struct path_rule *policy_path_rules(const struct policy *policy, size_t *count)
{
    *count = policy->path_rule_count;
    return policy->path_rules;
}

enum verdict policy_default(const struct policy *policy, enum kind kind)
{
    return policy->defaults[kind];
}

const char *policy_home(const struct policy *policy)
{
    return policy->home;
}

const struct line *policy_line_at(const struct policy *policy, size_t index)
{
    return index < policy->lines.count ? policy->lines.items[index] : NULL;
}

static char *describe(const struct policy *policy, bool redacts)
{
    struct buffer text = { 0 };
    const struct line *line;
    for (size_t i = 0; (line = policy_line_at(policy, i)); i++) {
        AUTO_FREE char *clean = redacts && !line->shipped ? redact_policy(line->text) : NULL;
        buffer_add_format(&text, "%-59s # ", clean ?: line->text);
        text_add_safe(&text, line->origin, strlen(line->origin), false);
        buffer_add_byte(&text, '\n');
    }
    return buffer_take(&text);
}

char *policy_describe(const struct policy *policy)
{
    return describe(policy, false);
}

char *policy_describe_redacted(const struct policy *policy)
{
    return describe(policy, true);
}

bool settings_start_any(const struct settings *settings, bool new_workspace)
{
    for (size_t i = 0; i < settings->startup_count; i++)
        if (startup_setting_applies(&settings->startup[i], new_workspace))
            return true;
    return false;
}

bool settings_have_agent(const struct settings *settings, const char *program)
{
    for (size_t i = 0; i < settings->agent_count; i++)
        if (text_equal(settings->agents[i].program, program))
            return true;
    return false;
}
