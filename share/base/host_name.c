#include "share/base/host_name.h"

#include "share/base/ip_address.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <arpa/inet.h>

enum { MAX_LABEL = 63 };

bool host_name_clean(const char *text, struct host_name *name)
{
    size_t length = strlen(text) - text_ends(text, ".");
    if (length > MAX_HOST_NAME)
        return false;
    size_t label = 0;
    for (size_t i = 0; i < length; i++) {
        char c = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
        bool plain = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
        if (plain ? label == MAX_LABEL : c != '.' || label == 0)
            return false;
        label = plain ? label + 1 : 0;
        name->text[i] = c;
    }
    name->text[length] = '\0';
    struct in_addr number;
    return label > 0 && !inet_aton(name->text, &number);
}

bool host_name_is_local(const char *name)
{
    return text_equal(name, "localhost") || text_ends(name, ".localhost");
}

bool host_name_is_loopback(const char *host)
{
    struct ip_address address;
    return text_equal(host, "localhost") ||
           (ip_address_parse(host, &address) && ip_address_is_loopback(&address));
}

void host_name_add_spellings(const char *host, struct string_list *spellings)
{
    static const char *const loopback[] = { "localhost", "127.0.0.1", "::1" };
    string_list_add(spellings, host);
    for (size_t i = 0; i < COUNT_OF(loopback) && host_name_is_loopback(host); i++)
        if (!text_equal(loopback[i], host))
            string_list_add(spellings, loopback[i]);
}

void host_name_add_policy_spellings(const char *host, struct string_list *spellings)
{
    AUTO_STRINGS struct string_list bare = { 0 };
    host_name_add_spellings(host, &bare);
    for (size_t i = 0; i < bare.count; i++)
        string_list_give(spellings,
                         string_format(strchr(bare.items[i], ':') ? "[%s]" : "%s", bare.items[i]));
}
