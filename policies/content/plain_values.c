#include "policies/content/plain_values.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

bool value_is_one_of(const char *value, const char *choices)
{
    while (value && *choices) {
        size_t length = strcspn(choices, " ");
        bool is_prefix = choices[length - 1] == '*';
        if (strncmp(value, choices, length - is_prefix) == 0 && (is_prefix || !value[length]))
            return true;
        choices += length + (choices[length] == ' ');
    }
    return false;
}

bool value_is_made_of(const char *value, const char *others)
{
    for (const char *at = value; at && *at; at++)
        if (!strchr(ALPHANUMERIC, *at) && !strchr(others, *at))
            return false;
    return value && *value;
}

bool value_is_line(const char *value)
{
    for (const char *at = value; at && *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            return false;
    return value && *value && *value != '-';
}

bool value_is_remote_name(const char *value)
{
    return value_is_made_of(value, "._-/") && !strchr(".-/", *value);
}

/* [user@]host[:port]. ssh puts the user and the host into a ProxyCommand's shell line. */
static bool is_plain_authority(const char *start, size_t length, const char *others)
{
    AUTO_FREE char *authority = memory_copy(start, length);
    return value_is_made_of(authority, others) && *authority != '-' && !strstr(authority, "@-") &&
           !strstr(authority, "[-");
}

bool value_is_git_url(const char *value)
{
    if (!value_is_line(value))
        return false;
    const char *colon = value + strcspn(value, ":/");
    if (*colon != ':')
        return true;
    if (!text_starts(colon, "://"))
        return colon[1] != ':' && colon[1] != '-' &&
               is_plain_authority(value, (size_t)(colon - value), "._-@");
    const char *host = colon + strlen("://");
    if (text_starts(value, "file:"))
        return *host == '/';

    /* git decodes these, and a newline would start another line for a credential helper. */
    if (strstr(host, "%0") || strstr(host, "%1"))
        return false;
    bool is_web = value_is_one_of(value, "http:* https:*");
    return (is_web || value_is_one_of(value, "ssh:* git:*")) &&
           is_plain_authority(host, strcspn(host, "/"), is_web ? "._-@:[]%~" : "._-@:[]");
}

char *value_as_path(const char *base, const char *value)
{
    /* Some readers trim spaces, and git does not. */
    if (!value_is_line(value) || *value == ' ' || text_ends(value, " "))
        return NULL;
    const char *rest = value;
    while (text_starts(rest, "../"))
        rest += strlen("../");
    return strstr(rest, "/../") || text_ends(rest, "/..") ? NULL : path_clean(base, value);
}
