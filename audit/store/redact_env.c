#include "audit/store/redact_env.h"

#include "audit/store/entry.h"
#include "policies/redact/redact.h"
#include "policies/redact/secret_names.h"
#include "share/base/memory.h"
#include "share/base/text.h"

/* A shorter value would turn up in ordinary words. */
enum { MIN_SECRET = 8, MAX_WORD = 12 };

/* Each is searched for in every command. */
enum { MAX_SECRETS = 256 };

/* A URL's host says where data went, so only what follows it is secret. */
static const char *secret_part(const char *value)
{
    const char *host = text_starts(value, "http") ? strstr(value, "://") : NULL;
    const char *end = host ? host + 3 + strcspn(host + 3, "/@") : NULL;
    return end && *end == '/' ? end + 1 : value;
}

/* Longest first, so that a value that contains another is removed whole. */
static bool add_secret(struct string_list *secrets, const char *value)
{
    size_t length = strlen(value);
    if (length < MIN_SECRET || string_list_contains(secrets, value))
        return false;
    string_list_add(secrets, value);
    char **at = secrets->items + secrets->count - 1, *added = *at;
    for (; at > secrets->items && strlen(at[-1]) < length; at--)
        *at = at[-1];
    *at = added;
    return true;
}

static void add_variable(struct string_list *secrets, const char *variable)
{
    const char *sign = strchr(variable, '=');
    if (sign && sign[1] != '/' &&
        secret_name_classify(variable, (size_t)(sign - variable), false) != SECRET_NAME_NONE)
        add_secret(secrets, secret_part(sign + 1));
}

void redact_env_collect(struct string_list *secrets)
{
    for (char **at = environ; at && *at; at++)
        add_variable(secrets, *at);
}

void redact_env_add_settings(struct string_list *secrets, const struct settings *settings)
{
    for (size_t i = 0; i < settings->env.count; i++)
        add_variable(secrets, settings->env.items[i]);
    for (size_t i = 0; i < settings->command_env.count; i++)
        add_variable(secrets, settings->command_env.items[i]);
}

/* A development password such as `postgres` is also a word in ordinary commands. */
bool redact_env_add_value(struct string_list *secrets, const char *value)
{
    size_t letters = strspn(value, "abcdefghijklmnopqrstuvwxyz");
    bool is_word = !value[letters] && letters <= MAX_WORD;
    return !is_word && secrets->count < MAX_SECRETS && add_secret(secrets, secret_part(value));
}

char *redact_env_values(const struct string_list *secrets, const char *text)
{
    char *clean = string_copy(text);
    for (size_t i = 0; i < secrets->count; i++) {
        struct buffer out = { 0 };
        const char *rest = clean;
        for (const char *found; (found = strstr(rest, secrets->items[i]));) {
            buffer_add(&out, rest, (size_t)(found - rest));
            buffer_add_text(&out, REDACTED);
            rest = found + strlen(secrets->items[i]);
        }
        if (rest == clean)
            continue;
        buffer_add_text(&out, rest);
        free(clean);
        clean = buffer_take(&out);
    }
    return clean;
}

char *redact_env_text(const struct string_list *secrets, const char *text)
{
    AUTO_FREE char *redacted = redact_text(text);
    return redact_env_values(secrets, redacted);
}

bool redact_env_words(const struct string_list *secrets, const struct string_list *argv,
                      struct string_list *out)
{
    AUTO_STRINGS struct string_list redacted = { 0 };
    redact_words(argv, &redacted);
    bool changed = false;
    for (size_t i = 0; i < redacted.count; i++) {
        char *word = redact_env_values(secrets, redacted.items[i]);
        changed |= !text_equal(word, argv->items[i]);
        string_list_give(out, word);
    }
    return changed;
}

char *redact_env_line(const struct string_list *secrets, const char *line)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_STRINGS struct string_list redacted = { 0 };
    entry_unquote(line, &argv);
    AUTO_FREE char *again = shell_join(&argv);
    if (!text_equal(again, line))
        return redact_env_text(secrets, line);
    redact_env_words(secrets, &argv, &redacted);
    return shell_join(&redacted);
}
