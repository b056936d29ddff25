#include "supervisor/net/connect/git_proxy.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/environment.h"

#include <fnmatch.h>

enum { HTTP_PORT = 80, HTTPS_PORT = 443, CURL_PROXY_PORT = 1080 };

enum proxy_rank { FOR_ALL, FOR_PATTERN, FOR_HOST, FOR_REMOTE };

struct git_proxy {
    const struct git_proxy *next; /* an earlier setting */
    enum proxy_rank rank;
    char *host; /* may have *; NULL for every host */
    uint16_t port;
    struct proxy proxy;
};

/* SOCKS and HTTPS proxies are left to git, whose connection to them is then the request. */
static bool is_http_proxy(const char *key, const char *value)
{
    return text_ends(key, ".proxy") &&
           (!strstr(value, "://") || strncasecmp(value, "http://", strlen("http://")) == 0);
}

void git_proxies_plan(const struct git_settings *git, struct string_list *environment)
{
    struct git_listed_setting entry;
    for (size_t offset = 0; git_settings_next(git, &offset, &entry);) {
        AUTO_FREE char *key = memory_copy(entry.key, entry.key_size);
        if (git_settings_value(git, key) == entry.value && is_http_proxy(key, entry.value))
            environment_add_git_setting(environment, key, "");
    }
}

/* A connection does not show a URL's path, so the setting holds for all of its host. */
static bool read_url(const char *url, struct git_proxy *proxy)
{
    bool secure = url && strncasecmp(url, "https://", strlen("https://")) == 0;
    if (!secure && (!url || strncasecmp(url, "http://", strlen("http://")) != 0))
        return false;
    const char *start = strchr(url, '/') + strlen("//");
    AUTO_FREE char *authority = memory_copy(start, strcspn(start, "/"));
    char *at_sign = strrchr(authority, '@');
    char *host = at_sign ? at_sign + 1 : authority;
    char *colon = strrchr(host, ':');
    proxy->port = secure ? HTTPS_PORT : HTTP_PORT;
    if (colon && !strchr(colon, ']')) {
        *colon = 0;
        proxy->port = (uint16_t)strtoul(colon + 1, NULL, 10);
    }
    host += *host == '[';
    proxy->host = memory_copy(host, strcspn(host, "]"));
    return true;
}

/* For http.proxy, http.URL.proxy or remote.NAME.proxy. */
static bool read_scope(const struct git_settings *git, const char *key, struct git_proxy *proxy)
{
    if (text_equal(key, "http.proxy"))
        return true;
    AUTO_FREE char *start = memory_copy(key, strlen(key) - strlen(".proxy"));
    if (text_starts(start, "http.")) {
        proxy->rank = strchr(start, '*') ? FOR_PATTERN : FOR_HOST;
        return read_url(start + strlen("http."), proxy);
    }
    AUTO_FREE char *url_key = string_format("%s.url", start);
    proxy->rank = FOR_REMOTE;
    return read_url(git_settings_value(git, url_key), proxy);
}

const struct git_proxy *git_proxies_read(const struct git_settings *git)
{
    const struct git_proxy *last = NULL;
    struct git_listed_setting entry;
    for (size_t offset = 0; git_settings_next(git, &offset, &entry);) {
        AUTO_FREE char *key = memory_copy(entry.key, entry.key_size);
        struct git_proxy read = { last, .proxy.untrusted = entry.in_repository };
        if (git_settings_value(git, key) != entry.value || !is_http_proxy(key, entry.value) ||
            !read_scope(git, key, &read))
            continue;
        if (*entry.value && !proxy_parse(entry.value, CURL_PROXY_PORT, &read.proxy))
            read.proxy.fault = string_copy("the proxy in git's settings is not of the form "
                                           "http://[USER:PASSWORD@]HOST:PORT");
        last = (const struct git_proxy *)memory_copy(&read, sizeof read);
    }
    return last;
}

const struct proxy *git_proxies_choose(const struct git_proxy *proxies, const char *program,
                                       const char *host, uint16_t port)
{
    const char *name = path_name(program);
    if (!text_starts(name, "git-remote-http") && !text_equal(name, "git-lfs"))
        return NULL;
    const struct git_proxy *best = NULL;
    for (const struct git_proxy *each = proxies; each; each = each->next) {
        bool covers =
            !each->host || (each->port == port && fnmatch(each->host, host, FNM_CASEFOLD) == 0);
        if (covers && (!best || each->rank > best->rank))
            best = each;
    }
    return best ? &best->proxy : NULL;
}
