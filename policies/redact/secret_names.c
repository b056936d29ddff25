#include "policies/redact/secret_names.h"

#include "share/base/memory.h"
#include "share/base/text.h"

bool secret_name_ends(const char *name, size_t length, const char *end)
{
    size_t size = strlen(end);
    return length >= size && strncasecmp(name + length - size, end, size) == 0;
}

enum secret_name_class secret_name_classify(const char *name, size_t length, bool in_query)
{
    static const char *const endings[] = {
        "token",       "password",    "passwd",     "passphrase",    "secret",     "apikey",
        "api-key",     "api_key",     "access-key", "access_key",    "secret-key", "secret_key",
        "secretkey",   "accesskey",   "privatekey", "private_key",   "credential", "credentials",
        "bearer",      "cookie",      "_pwd",       "authorization", "-signature", "_webhook",
        "webhook_url", "webhook-url", "webhookurl",
    };
    static const char *const last_words[] = { "auth", "pass", "pat", "key", "sig", "signature" };
    enum { FIRST_QUALIFIED = 2 }; /* from here on, not by itself unless in a URL's query */
    if (text_starts(name, "--no-"))
        return SECRET_NAME_NONE;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (secret_name_ends(name, length, endings[i]))
            return SECRET_NAME_STRONG;
    for (size_t i = 0; i < COUNT_OF(last_words); i++) {
        if (!secret_name_ends(name, length, last_words[i]))
            continue;
        size_t before = length - strlen(last_words[i]);
        bool qualified = before && name[before - 1] == '_';
        bool word = !before || name[before - 1] == '-';
        if (qualified || (word && (i < FIRST_QUALIFIED || in_query)))
            return SECRET_NAME_WEAK;
    }
    return SECRET_NAME_NONE;
}
