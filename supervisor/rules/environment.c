#include "supervisor/rules/environment.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <fnmatch.h>

void environment_set(struct string_list *environment, const char *name, const char *value)
{
    char *entry = string_format("%s=%s", name, value);
    for (size_t i = 0; i < environment->count; i++) {
        if (strncmp(environment->items[i], entry, strlen(name) + 1) != 0)
            continue;
        free(environment->items[i]);
        environment->items[i] = entry;
        return;
    }
    string_list_give(environment, entry);
}

const char *environment_get(const struct string_list *environment, const char *name)
{
    for (size_t i = 0; i < environment->count; i++)
        if (text_starts(environment->items[i], name) && environment->items[i][strlen(name)] == '=')
            return environment->items[i] + strlen(name) + 1;
    return NULL;
}

static bool is_secret(const struct settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->secret_count; i++)
        if (text_equal(settings->secrets[i].name, name))
            return true;
    return false;
}

static bool is_passed(const struct settings *settings, const char *name)
{
    bool named = false;
    for (size_t i = 0; i < settings->env.count; i++) {
        const char *pattern = settings->env.items[i];
        if (*pattern != '*' && *pattern != *name)
            continue;
        if (text_starts(pattern, name) && pattern[strlen(name)] == '=')
            return false;
        named |= !strchr(pattern, '=') && fnmatch(pattern, name, 0) == 0;
    }
    return named && !is_secret(settings, name);
}

static void assign(const struct settings *settings, const struct string_list *entries,
                   struct string_list *environment)
{
    for (size_t i = 0; i < entries->count; i++) {
        AUTO_FREE char *name = string_copy(entries->items[i]);
        char *value = name;
        strsep(&value, "=");
        if (value && !is_secret(settings, name))
            environment_set(environment, name, value);
    }
}

void environment_build(const struct settings *settings, const struct string_list *extra,
                       char *const *host, struct string_list *environment,
                       struct string_list *dropped)
{
    for (; *host; host++) {
        AUTO_FREE char *name = string_copy(*host);
        char *value = name;
        strsep(&value, "=");
        if (value && is_passed(settings, name))
            environment_set(environment, name, value);
        else if (dropped)
            string_list_add(dropped, name);
    }
    assign(settings, &settings->env, environment);
    assign(settings, extra, environment);
}

bool environment_is_agent_only(const struct settings *settings, const char *entry)
{
    AUTO_FREE char *name = memory_copy(entry, strcspn(entry, "="));
    bool matches = false;
    for (size_t i = 0; !matches && i < settings->agent_env.count; i++)
        matches = fnmatch(settings->agent_env.items[i], name, 0) == 0;
    for (size_t i = 0; matches && i < settings->env.count; i++) {
        const char *line = settings->env.items[i];
        if (text_starts(line, name) && strchr("=", line[strlen(name)]))
            matches = string_list_contains(&settings->agent_env, name);
    }
    return matches && !is_secret(settings, name);
}

char *environment_placeholder(const struct string_list *keys, size_t index)
{
    size_t length = strlen(strchr(keys->items[index], '=') + 1);
    AUTO_FREE char *start = string_format("agent-only-%zu-", index);
    char *placeholder = memset(memory_new(length + 1), 'x', length);
    return memcpy(placeholder, start, strnlen(start, length));
}

void environment_take_keys(const struct settings *settings, struct string_list *environment,
                           struct string_list *keys)
{
    for (size_t i = 0; i < environment->count; i++) {
        if (!environment_is_agent_only(settings, environment->items[i]))
            continue;
        string_list_add(keys, environment->items[i]);
        AUTO_FREE char *placeholder = environment_placeholder(keys, keys->count - 1);
        memcpy(strchr(environment->items[i], '=') + 1, placeholder, strlen(placeholder) + 1);
    }
}

void environment_set_all(struct string_list *environment, const struct string_list *entries)
{
    assign(&(struct settings){ 0 }, entries, environment);
}

void environment_add_for_commands(const struct settings *settings, struct string_list *environment,
                                  struct string_list *for_commands)
{
    if (!settings->command_env.count)
        return;
    AUTO_STRINGS struct string_list by_policy = { 0 };
    environment_build(settings, &(struct string_list){ 0 }, environ, &by_policy, NULL);
    for (size_t i = 0; i < settings->command_env.count; i++) {
        AUTO_FREE char *name = string_copy(settings->command_env.items[i]);
        char *value = name;
        strsep(&value, "=");
        if (text_equal(environment_get(environment, name), environment_get(&by_policy, name)))
            environment_set(settings_separate_agent(settings) ? for_commands : environment, name,
                            value);
    }
}

void environment_relocate(struct string_list *environment, const char *path, const char *folder)
{
    for (size_t i = 0; i < environment->count; i++) {
        char *entry = environment->items[i];
        const char *found = strstr(entry, path);
        if (!found || found == entry || found[-1] != '=' || !strchr("/", found[strlen(path)]) ||
            text_starts(found, folder) || text_starts(entry, "PATH=") || text_starts(entry, "PWD="))
            continue;
        environment->items[i] =
            string_format("%.*s%s%s", (int)(found - entry), entry, folder, found + strlen(path));
        free(entry);
    }
}

void environment_add_git_setting(struct string_list *environment, const char *key,
                                 const char *value)
{
    unsigned long count =
        strtoul(environment_get(environment, "GIT_CONFIG_COUNT") ?: "0", NULL, 10);
    AUTO_FREE char *key_name = string_format("GIT_CONFIG_KEY_%lu", count);
    AUTO_FREE char *value_name = string_format("GIT_CONFIG_VALUE_%lu", count);
    AUTO_FREE char *next = string_format("%lu", count + 1);
    environment_set(environment, key_name, key);
    environment_set(environment, value_name, value);
    environment_set(environment, "GIT_CONFIG_COUNT", next);
}
