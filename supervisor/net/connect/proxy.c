#include "supervisor/net/connect/proxy.h"

#include "policies/ip_network.h"
#include "share/base/host_name.h"
#include "share/base/ip_address.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <ctype.h>
#include <openssl/evp.h>

enum { HTTP_PORT = 80 };

static char *authorization(const char *credentials)
{
    AUTO_BUFFER struct buffer plain = { 0 };
    for (const char *at = credentials; *at; at++) {
        if (at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            buffer_add_byte(&plain, strtol((char[]){ at[1], at[2], '\0' }, NULL, 16));
            at += 2;
        } else {
            buffer_add_byte(&plain, *at);
        }
    }
    if (!strchr(credentials, ':'))
        buffer_add_byte(&plain, ':');
    AUTO_FREE unsigned char *encoded = memory_new(plain.length * 2 + 4);
    EVP_EncodeBlock(encoded, (const unsigned char *)plain.data, plain.length);
    return string_format("Proxy-Authorization: Basic %s\r\n", encoded);
}

bool proxy_parse(const char *value, uint16_t default_port, struct proxy *proxy)
{
    const char *scheme_end = strstr(value, "://");
    if (scheme_end && strncasecmp(value, "http://", strlen("http://")) != 0)
        return false;
    /* People leave characters in passwords unescaped that a URL parser refuses. */
    const char *start = scheme_end ? scheme_end + strlen("://") : value;
    const char *at_sign = strrchr(start, '@');
    const char *authority = at_sign ? at_sign + 1 : start;
    AUTO_FREE char *host = memory_copy(authority, strcspn(authority, "/?#"));
    char *colon = strrchr(host, ':');
    int64_t port = default_port;
    if (colon && !strchr(colon, ']')) {
        *colon = '\0';
        if (!number_parse(colon + 1, 1, UINT16_MAX, &port))
            return false;
    }
    struct ip_address address;
    struct host_name name;
    if (ip_address_parse(host, &address) && (host[0] == '[' || !strchr(host, ':')))
        proxy->host = string_copy(ip_address_text(&address).text);
    else if (host_name_clean(host, &name))
        proxy->host = string_copy(name.text);
    else
        return false;

    AUTO_FREE char *credentials = at_sign ? memory_copy(start, at_sign - start) : NULL;
    proxy->port = (uint16_t)port;
    proxy->headers = credentials ? authorization(credentials) : string_copy("");
    return true;
}

/* The name, of the two spellings, that has a value. */
static const char *set_variable(char *(*get_variable)(const char *name), const char *lower,
                                const char *upper)
{
    const char *value = get_variable(lower);
    if (value && *value)
        return lower;
    value = get_variable(upper);
    return value && *value ? upper : NULL;
}

static void read_proxy(struct proxy *proxy, char *(*get_variable)(const char *name),
                       const char *lower, const char *upper)
{
    const char *name = set_variable(get_variable, lower, upper)
                           ?: set_variable(get_variable, "all_proxy", "ALL_PROXY");
    if (name && !proxy_parse(get_variable(name), HTTP_PORT, proxy))
        proxy->fault =
            string_format("%s is not of the form http://[USER:PASSWORD@]HOST:PORT", name);
}

void proxies_read(struct proxies *proxies, char *(*get_variable)(const char *name))
{
    *proxies = (struct proxies){ 0 };
    read_proxy(&proxies->plain, get_variable, "http_proxy", "HTTP_PROXY");
    read_proxy(&proxies->secure, get_variable, "https_proxy", "HTTPS_PROXY");
    const char *name = set_variable(get_variable, "no_proxy", "NO_PROXY");
    AUTO_FREE char *list = string_copy(name ? get_variable(name) : "");
    for (char *rest = list, *word; (word = strsep(&rest, ", \t\r\n"));)
        if (*word)
            string_list_add(&proxies->exceptions, word);
}

static void proxy_release(struct proxy *proxy)
{
    free(proxy->host);
    free(proxy->headers);
    free(proxy->fault);
}

void proxies_release(struct proxies *proxies)
{
    proxy_release(&proxies->plain);
    proxy_release(&proxies->secure);
    string_list_release(&proxies->exceptions);
}

static bool block_covers(const char *block, const char *address)
{
    struct ip_network outer, inner;
    return ip_network_parse((struct glob){ block, strlen(block) }, &outer) &&
           ip_network_parse((struct glob){ address, strlen(address) }, &inner) &&
           ip_network_within(&inner, &outer);
}

static bool domain_covers(const char *domain, const char *host)
{
    struct host_name name;
    if (!host_name_clean(domain + strspn(domain, "*."), &name) || !text_ends(host, name.text))
        return false;
    size_t before = strlen(host) - strlen(name.text);
    return before == 0 || host[before - 1] == '.';
}

static bool exception_covers(const char *exception, const char *host, uint16_t port)
{
    AUTO_FREE char *pattern = string_copy(exception);
    char *colon = strrchr(pattern, ':');
    if (colon && (colon == strchr(pattern, ':') || colon[-1] == ']')) {
        int64_t only_port;
        if (!number_parse(colon + 1, port, port, &only_port))
            return false;
        *colon = '\0';
    }
    struct ip_address address;
    if (text_equal(pattern, "*"))
        return true;
    return ip_address_parse(host, &address) ? block_covers(pattern, host)
                                            : domain_covers(pattern, host);
}

bool proxies_except(const struct proxies *proxies, const char *host, uint16_t port)
{
    for (size_t i = 0; i < proxies->exceptions.count; i++)
        if (exception_covers(proxies->exceptions.items[i], host, port))
            return true;
    return false;
}

const struct proxy *proxies_choose(const struct proxies *proxies, const char *host, uint16_t port)
{
    const struct proxy *proxy = port == HTTP_PORT ? &proxies->plain : &proxies->secure;
    return (proxy->host || proxy->fault) && !proxies_except(proxies, host, port) ? proxy : NULL;
}
