#include "audit/store/redact_env.h"

#include "audit/store/entry.h"
#include "policies/redact/redact.h"
#include "policies/redact/secret_names.h"
#include "share/base/memory.h"
#include "share/base/text.h"

/* A shorter value would turn up in ordinary words. */
enum { MIN_SECRET = 8 };

/* A URL's host says where data went, so only what follows it is secret. */
static const char *secret_part(const char *value)
{
    const char *host = text_starts(value, "http") ? strstr(value, "://") : NULL;
    const char *end = host ? host + 3 + strcspn(host + 3, "/@") : NULL;
    return end && *end == '/' ? end + 1 : value;
}

void redact_env_collect(struct string_list *secrets)
{
    for (char **at = environ; at && *at; at++) {
        const char *sign = strchr(*at, '=');
        if (sign && sign[1] != '/' && strlen(secret_part(sign + 1)) >= MIN_SECRET &&
            secret_name_classify(*at, (size_t)(sign - *at), false) != SECRET_NAME_NONE)
            string_list_add(secrets, secret_part(sign + 1));
    }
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
