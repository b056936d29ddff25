#include "policies/content/credential_hosts.h"

#include "policies/redact/placeholder.h"
#include "share/base/host_name.h"
#include "share/base/ip_address.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#define BLANKS " \t\r\n"
#define AUTHORITY_ENDS BLANKS "/'\"?#,;|\\"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A longer user name may be a token, as in a URL. */
enum { MAX_PLAIN_LOGIN = 15, MAX_LEAD = 4096, HTTP_PORT = 80, HTTPS_PORT = 443 };

static bool is_word(const char *text, struct redact_span word, const char *expected)
{
    return word.length == strlen(expected) &&
           !strncasecmp(text + word.start, expected, word.length);
}

static bool starts_in_any_case(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static size_t start_of_text(const char *text)
{
    return text_starts(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}

/* From HOST or HOST:PORT. Git's credential store writes that colon as %3a. */
static struct credential_host bind_to(const char *authority, size_t length, uint16_t usual_port,
                                      enum credential_form form, size_t entry)
{
    if (length > MAX_HOST_NAME + strlen("%3a65535"))
        return (struct credential_host){ 0 };
    AUTO_FREE char *text = memory_copy(authority, length);
    char *escaped = strcasestr(text, "%3a");
    char *colon = escaped ?: strchr(strrchr(text, ']') ?: text, ':');
    unsigned long port = usual_port;
    if (colon) {
        char *end;
        port = strtoul(colon + (escaped ? strlen("%3a") : 1), &end, 10);
        if (*end || !port || port > UINT16_MAX)
            return (struct credential_host){ 0 };
        *colon = 0;
    }
    struct ip_address address;
    struct host_name name;
    char *clean = ip_address_parse(text, &address) ? string_copy(ip_address_text(&address).text)
                  : host_name_clean(text, &name)   ? string_copy(name.text)
                                                   : NULL;
    return (struct credential_host){ clean ? form : CREDENTIAL_UNBOUND, clean, port, entry };
}

/* Reads a netrc file a keyword and its value at a time. */
struct netrc {
    const char *text;
    size_t at;
    struct redact_span machine; /* empty in the `default` entry */
    struct redact_span keyword;
    struct redact_span value; /* without its quotes */
};

static struct redact_span netrc_word(struct netrc *netrc)
{
    const char *text = netrc->text;
    size_t start = netrc->at + strspn(text + netrc->at, BLANKS), end;
    bool quoted = text[start] == '"';
    for (end = start += quoted; !strchr(quoted ? "\"\r\n" : BLANKS, text[end]); end++)
        end += text[end] == '\\' && !strchr("\r\n", text[end + 1]) && quoted;
    netrc->at = end + (quoted && text[end] == '"');
    return (struct redact_span){ start, end - start };
}

static bool netrc_next(struct netrc *netrc)
{
    static const char *const with_value[] = { "machine", "login", "user", "password", "account" };
    const char *text = netrc->text;
    while (text[netrc->at += strspn(text + netrc->at, BLANKS)] == '#')
        netrc->at += strcspn(text + netrc->at, "\n");
    if (!text[netrc->at])
        return false;
    netrc->keyword = netrc_word(netrc);
    netrc->value = (struct redact_span){ netrc->at, 0 };
    for (size_t i = 0; i < COUNT_OF(with_value); i++)
        if (is_word(text, netrc->keyword, with_value[i]))
            netrc->value = netrc_word(netrc);
    if (is_word(text, netrc->keyword, "machine") || is_word(text, netrc->keyword, "default") ||
        is_word(text, netrc->keyword, "macdef"))
        netrc->machine = netrc->value;
    return true;
}

/* False if the text is no netrc file. */
static bool netrc_start(struct netrc *netrc, const char *text)
{
    *netrc = (struct netrc){ text, .at = start_of_text(text) };
    return netrc_next(netrc) &&
           (is_word(text, netrc->keyword, "machine") || is_word(text, netrc->keyword, "default") ||
            is_word(text, netrc->keyword, "macdef"));
}

static bool netrc_is_login(const struct netrc *netrc)
{
    return is_word(netrc->text, netrc->keyword, "login") ||
           is_word(netrc->text, netrc->keyword, "user");
}

static bool netrc_is_secret(const struct netrc *netrc)
{
    const char *text = netrc->text;
    if (!netrc->value.length || placeholder_length(text + netrc->value.start))
        return false;
    return is_word(text, netrc->keyword, "password") || is_word(text, netrc->keyword, "account") ||
           (netrc_is_login(netrc) && netrc->value.length > MAX_PLAIN_LOGIN);
}

static struct credential_host netrc_host(struct netrc *netrc, struct redact_span span)
{
    while (netrc->at <= span.start && netrc_next(netrc))
        continue;
    bool is_password = is_word(netrc->text, netrc->keyword, "password");
    if (span.start != netrc->value.start || span.length != netrc->value.length ||
        !(is_password || netrc_is_login(netrc)))
        return (struct credential_host){ 0 };
    return bind_to(netrc->text + netrc->machine.start, netrc->machine.length, 0,
                   is_password ? CREDENTIAL_NETRC_PASSWORD : CREDENTIAL_NETRC_LOGIN,
                   netrc->machine.start);
}

/* The usual port if a web URL's scheme ends there, or else 0. */
static uint16_t port_of_scheme(const char *text, size_t end)
{
    if (end >= strlen("https://") &&
        starts_in_any_case(text + end - strlen("https://"), "https://"))
        return HTTPS_PORT;
    return end >= strlen("http://") && starts_in_any_case(text + end - strlen("http://"), "http://")
               ? HTTP_PORT
               : 0;
}

static struct credential_host url_host(const char *text, struct redact_span span)
{
    size_t start = span.start, end = span.start + span.length, sign = end;
    while (start && span.start - start < MAX_LEAD && !strchr(BLANKS "/", text[start - 1]))
        start--;
    while (sign - end < MAX_LEAD && !strchr(BLANKS "/@", text[sign]))
        sign++;
    uint16_t port = port_of_scheme(text, start);
    if (!port || text[sign] != '@')
        return (struct credential_host){ 0 };
    bool is_password = memchr(text + start, ':', span.start - start);
    return bind_to(text + sign + 1, strcspn(text + sign + 1, AUTHORITY_ENDS), port,
                   is_password ? CREDENTIAL_URL_PASSWORD : CREDENTIAL_URL_USER, start);
}

/* The lines that give a host to those below them. Each points past the indentation. */
struct headings {
    size_t searched;
    const char *line;    /* that the search has reached */
    const char *section; /* [http "URL"] in git's configuration */
    const char *top_key; /* HOST: in gh's hosts.yml */
};

static void headings_enter(struct headings *headings, const char *line)
{
    headings->line = line + strspn(line, " \t");
    if (*headings->line == '[')
        headings->section = headings->line;
    if (!strchr(BLANKS "#", *line))
        headings->top_key = line;
}

static void headings_advance(struct headings *headings, const char *text, size_t to)
{
    for (; headings->searched < to; headings->searched++)
        if (text[headings->searched] == '\n')
            headings_enter(headings, text + headings->searched + 1);
}

static struct credential_host section_host(const char *section, size_t entry)
{
    const char *quote = starts_in_any_case(section, "[http ") ? section + strlen("[http ") : "";
    const char *url = quote + (*quote == '"');
    size_t scheme = starts_in_any_case(url, "https") ? strlen("https://") : strlen("http://");
    uint16_t port = strnlen(url, scheme) == scheme ? port_of_scheme(url, scheme) : 0;
    if (!port)
        return (struct credential_host){ 0 };
    AUTO_FREE char *rest = memory_copy(url + scheme, strnlen(url + scheme, MAX_LEAD));
    return bind_to(rest, strcspn(rest, AUTHORITY_ENDS), port, CREDENTIAL_TOKEN, entry);
}

static struct credential_host top_key_host(const char *line, size_t entry)
{
    line += *line == '"' || *line == '\'';
    AUTO_FREE char *key = memory_copy(line, strnlen(line, MAX_LEAD));
    size_t length = strcspn(key, AUTHORITY_ENDS);
    length -= length && key[length - 1] == ':';
    return bind_to(key, length, HTTPS_PORT, CREDENTIAL_GH_TOKEN, entry);
}

/* //HOST/PATH/:KEY=, which has no scheme. A registry on the loopback usually names its port. */
static struct credential_host npm_host(const char *lead, size_t entry)
{
    AUTO_FREE char *key = memory_copy(lead, strcspn(lead, " \t="));
    char *colon = strrchr(key, ':');
    if (!colon)
        return (struct credential_host){ 0 };
    bool is_password = strcasecmp(colon, ":_password") == 0;
    if (!is_password && strcasecmp(colon, ":_authToken") != 0 && strcasecmp(colon, ":_auth") != 0)
        return (struct credential_host){ 0 };
    *colon = 0;
    return bind_to(key + 2, strcspn(key + 2, "/"), HTTPS_PORT,
                   is_password ? CREDENTIAL_NPM_PASSWORD : CREDENTIAL_TOKEN, entry);
}

static struct credential_host setting_host(const char *text, const struct headings *headings,
                                           struct redact_span span)
{
    const char *value = text + span.start;
    if (value < headings->line || value - headings->line > MAX_LEAD)
        return (struct credential_host){ 0 };
    AUTO_FREE char *lead = memory_copy(headings->line, (size_t)(value - headings->line));
    if (strchr("#;", *lead))
        return (struct credential_host){ 0 };
    if (text_starts(lead, "//"))
        return npm_host(lead, span.start);
    if (headings->section && starts_in_any_case(lead, "extraheader") &&
        strcasestr(lead, "authorization:"))
        return section_host(headings->section, span.start);
    if (headings->top_key && text_starts(lead, "oauth_token:"))
        return top_key_host(headings->top_key, span.start);
    return url_host(text, span);
}

struct credential_host *credential_hosts_find(const char *text, const struct redact_span *spans,
                                              size_t count)
{
    struct credential_host *hosts = memory_resize(NULL, count, sizeof *hosts);
    struct netrc netrc;
    bool is_netrc = netrc_start(&netrc, text);
    struct headings headings = { 0 };
    headings_enter(&headings, text + start_of_text(text));
    size_t length = strlen(text);
    for (size_t i = 0; i < count; i++) {
        hosts[i] = (struct credential_host){ 0 };
        if (spans[i].start + spans[i].length > length ||
            memchr(text + spans[i].start, '\n', spans[i].length))
            continue;
        headings_advance(&headings, text, spans[i].start);
        hosts[i] =
            is_netrc ? netrc_host(&netrc, spans[i]) : setting_host(text, &headings, spans[i]);
    }
    return hosts;
}

void credential_hosts_free(struct credential_host *hosts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(hosts[i].name);
    free(hosts);
}

bool credential_hosts_equal(const struct credential_host *one, const struct credential_host *other)
{
    return one->form == other->form && text_equal(one->name, other->name) &&
           (!one->name || one->port == other->port);
}

/* Spans come in the order of their starts. One that overlaps the last is joined to it. */
static void add_span(struct buffer *spans, size_t start, size_t end)
{
    struct redact_span *last =
        spans->length ? (struct redact_span *)(spans->data + spans->length) - 1 : NULL;
    if (last && start < last->start + last->length) {
        if (end > last->start + last->length)
            last->length = end - last->start;
    } else if (end > start) {
        buffer_add(spans, &(struct redact_span){ start, end - start }, sizeof *last);
    }
}

static void add_parted(struct buffer *spans, const char *text, struct redact_span span)
{
    size_t end = span.start + span.length;
    const char *colon = port_of_scheme(text, span.start) && text[end] == '@'
                            ? memchr(text + span.start, ':', span.length)
                            : NULL;
    if (colon)
        add_span(spans, span.start, (size_t)(colon - text));
    add_span(spans, colon ? (size_t)(colon + 1 - text) : span.start, end);
}

size_t credential_spans_refine(const char *text, struct redact_span **spans, size_t count)
{
    struct buffer refined = { 0 };
    struct netrc netrc;
    size_t done = 0;
    for (bool more = netrc_start(&netrc, text); more; more = netrc_next(&netrc)) {
        for (; done < count && (*spans)[done].start < netrc.value.start; done++)
            add_parted(&refined, text, (*spans)[done]);
        if (netrc_is_secret(&netrc))
            add_span(&refined, netrc.value.start, netrc.value.start + netrc.value.length);
    }
    for (; done < count; done++)
        add_parted(&refined, text, (*spans)[done]);
    free(*spans);
    *spans = (struct redact_span *)refined.data;
    return refined.length / sizeof **spans;
}
