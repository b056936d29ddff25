#include "supervisor/helpers/relay/host_check.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/helpers/relay/tls_sni.h"

#include <ctype.h>
#include <http_parser.h>

enum { MAX_HELD = 72 * 1024, MAX_METHOD = 32 };

enum check_stage {
    STAGE_FIRST_LINE,
    STAGE_HELLO,
    STAGE_HEAD,
    STAGE_BODY,
    STAGE_FINISHED,
    STAGE_REFUSED
};

struct host_check {
    char *host;
    struct ip_address asked;
    char *proxy_headers; /* NULL without a proxy */
    enum check_stage stage;
    bool only_http;     /* another protocol cannot begin here */
    struct buffer held; /* the hello or head so far, */
    size_t sent;        /* of which this much has gone on already */
    http_parser parser;
    bool in_host_header;
    bool head_ended;
    char *reason;
    char *other_host;
};

struct host_check *host_check_new(const char *host, const struct ip_address *asked)
{
    struct host_check *check = memory_new(sizeof(*check));
    struct ip_address literal;
    check->host = string_copy(host);
    check->asked = *asked;
    check->stage = ip_address_parse(host, &literal) ? STAGE_FINISHED : STAGE_FIRST_LINE;
    return check;
}

void host_check_free(struct host_check *check)
{
    if (!check)
        return;
    buffer_release(&check->held);
    free(check->host);
    free(check->proxy_headers);
    free(check->reason);
    free(check->other_host);
    free(check);
}

void host_check_use_proxy(struct host_check *check, const char *headers)
{
    check->proxy_headers = string_copy(headers);
    check->only_http = true;
    check->stage = STAGE_FIRST_LINE;
}

const char *host_check_reason(const struct host_check *check)
{
    return check->reason;
}

const char *host_check_other_host(const struct host_check *check)
{
    return check->other_host;
}

static void refuse(struct host_check *check, const char *reason)
{
    if (check->stage != STAGE_REFUSED)
        check->reason = string_copy(reason);
    check->stage = STAGE_REFUSED;
}

static bool is_approved(const struct host_check *check, const char *text)
{
    bool local = text_equal(check->host, "localhost");
    struct ip_address address;
    if (ip_address_parse(text, &address))
        return ip_address_same_ip(&address, &check->asked) ||
               (local && (ip_address_is_loopback(&address) || ip_address_is_any(&address)));
    struct host_name name;
    char machine[MAX_HOST_NAME + 1] = "";
    if (!host_name_clean(text, &name))
        return false;
    if (local && gethostname(machine, MAX_HOST_NAME) == 0 && strcasecmp(machine, name.text) == 0)
        return true;
    return text_equal(name.text, check->host) || (local && host_name_is_local(name.text));
}

static void check_name(struct host_check *check, const char *what, const char *name)
{
    if (check->stage == STAGE_REFUSED || is_approved(check, name))
        return;
    check->other_host = memory_copy(name, strnlen(name, MAX_HOST_NAME));
    AUTO_FREE char *reason = string_format("%s is %s, on a connection that was allowed to %s", what,
                                           check->other_host, check->host);
    refuse(check, reason);
}

static void check_authority(struct host_check *check, const char *at, size_t size)
{
    AUTO_FREE char *name = memory_copy(at, size);
    while (size > 0 && isblank((unsigned char)name[size - 1]))
        name[--size] = '\0';
    char *colon = strrchr(name, ':');
    if (colon && colon[1 + strspn(colon + 1, "0123456789")] == '\0')
        *colon = '\0';
    check_name(check, "the HTTP host", name);
}

static int on_url(http_parser *parser, const char *at, size_t size)
{
    struct host_check *check = parser->data;
    struct http_parser_url url;
    http_parser_url_init(&url);
    if (at[0] == '/')
        return 0;
    if (check->proxy_headers)
        return -1;
    if (size == 1 && at[0] == '*')
        return 0;
    if (http_parser_parse_url(at, size, parser->method == HTTP_CONNECT, &url) != 0)
        return -1;
    AUTO_FREE char *name =
        memory_copy(at + url.field_data[UF_HOST].off, url.field_data[UF_HOST].len);
    check_name(check, "the HTTP host", name);
    return 0;
}

static int on_header_field(http_parser *parser, const char *at, size_t size)
{
    struct host_check *check = parser->data;
    check->in_host_header = size == strlen("host") && strncasecmp(at, "host", size) == 0;
    /* The parser lets "Host : name" through as another header, and some servers do not. */
    return memchr(at, ' ', size) ? -1 : 0;
}

static int on_header_value(http_parser *parser, const char *at, size_t size)
{
    struct host_check *check = parser->data;
    if (check->in_host_header)
        check_authority(check, at, size);
    return 0;
}

static int on_headers_complete(http_parser *parser)
{
    struct host_check *check = parser->data;
    check->head_ended = true;
    return 0;
}

static int on_message_complete(http_parser *parser)
{
    http_parser_pause(parser, 1);
    return 0;
}

static const http_parser_settings head_callbacks = {
    .on_url = on_url,
    .on_header_field = on_header_field,
    .on_header_value = on_header_value,
    .on_headers_complete = on_headers_complete,
    .on_message_complete = on_message_complete,
};

static const http_parser_settings body_callbacks = { .on_message_complete = on_message_complete };

static size_t parse(struct host_check *check, const http_parser_settings *callbacks,
                    const char *bytes, size_t size)
{
    size_t used = http_parser_execute(&check->parser, callbacks, bytes, size);
    enum http_errno state = HTTP_PARSER_ERRNO(&check->parser);
    if (state != HPE_OK && state != HPE_PAUSED)
        refuse(check, "the HTTP request is malformed, so its host is unclear");
    if (state == HPE_PAUSED && check->stage != STAGE_REFUSED) {
        check->stage = STAGE_FIRST_LINE;
        check->only_http = check->proxy_headers || !check->parser.upgrade;
    }
    return used;
}

static void send_held(struct host_check *check, struct buffer *out)
{
    buffer_add(out, buffer_text(&check->held) + check->sent, check->held.length - check->sent);
    check->sent = check->held.length;
}

static void forget_held(struct host_check *check)
{
    buffer_release(&check->held);
    check->sent = 0;
}

static void finish(struct host_check *check, struct buffer *out)
{
    send_held(check, out);
    forget_held(check);
    check->stage = STAGE_FINISHED;
}

static void send_to_proxy(struct host_check *check, size_t method, struct buffer *out)
{
    const char *head = check->held.data;
    const char *path = head + method + strspn(head + method, " ");
    const char *headers = strchr(head, '\n') + 1;
    AUTO_FREE char *target = host_and_port(check->host, check->asked.port);
    if (check->asked.port == 80)
        *strrchr(target, ':') = '\0';
    buffer_add_format(out, "%.*s http://%s%.*s%s%s", (int)method, head, target,
                      (int)(headers - path), path, check->proxy_headers, headers);
}

static size_t token_length(const char *text)
{
    return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
                        "!#$%&'*+-.^_`|~");
}

/* Where parsers disagree on what a line is, a header can hide from one of them. */
static bool has_plain_lines(const struct buffer *head)
{
    for (size_t i = 0; i < head->length; i++) {
        char c = head->data[i];
        char next = head->data[i + 1];
        if (c == '\0' || (c == '\r' && next != '\n') ||
            (c == '\n' && (next == ' ' || next == '\t')))
            return false;
    }
    return true;
}

static void read_head(struct host_check *check, struct buffer *out)
{
    const char *head = check->held.data;
    size_t method = token_length(head);
    /* The parser knows a fixed list of methods, and only CONNECT changes the framing. */
    const char *known = text_starts(head, "CONNECT ") ? "CONNECT" : "POST";
    http_parser_init(&check->parser, HTTP_REQUEST);
    check->parser.data = check;
    check->head_ended = false;
    check->stage = STAGE_BODY;
    if (method > 0 && has_plain_lines(&check->held)) {
        parse(check, &head_callbacks, known, strlen(known));
        parse(check, &head_callbacks, head + method, check->held.length - method);
    }
    if (!check->head_ended)
        refuse(check, "the HTTP request is malformed, so its host is unclear");
    if (check->stage == STAGE_REFUSED)
        return;
    if (check->proxy_headers)
        send_to_proxy(check, method, out);
    else
        send_held(check, out);
    forget_held(check);
}

static size_t hold_line(struct host_check *check, const char *bytes, size_t size)
{
    const char *end = memchr(bytes, '\n', size);
    size_t used = end ? (size_t)(end + 1 - bytes) : size;
    buffer_add(&check->held, bytes, used);
    return used;
}

static bool held_ends(const struct host_check *check, const char *end)
{
    size_t size = strlen(end);
    return check->held.length >= size &&
           memcmp(check->held.data + check->held.length - size, end, size) == 0;
}

static size_t feed_head(struct host_check *check, const char *bytes, size_t size,
                        struct buffer *out)
{
    size_t used = hold_line(check, bytes, size);
    if (held_ends(check, "\n\r\n") || held_ends(check, "\n\n"))
        read_head(check, out);
    return used;
}

static bool could_be_request(const struct host_check *check)
{
    const char *line = check->held.data;
    size_t method = token_length(line);
    if (method == 0 || method > MAX_METHOD)
        return false;
    if (method < check->held.length && !isspace((unsigned char)line[method]))
        return false;
    if (!held_ends(check, "\n"))
        return true;
    /* Looser than the grammar, as some servers are: the parser then refuses what is odd. */
    const char *end = line + check->held.length;
    for (const char *at = line + method; at < end; at++)
        if (isspace((unsigned char)*at) && strncasecmp(at + 1, "HTTP/", strlen("HTTP/")) == 0)
            return !text_equal(line, "PRI * HTTP/2.0\r\n");
    return false;
}

static size_t feed_first_line(struct host_check *check, const char *bytes, size_t size,
                              struct buffer *out)
{
    if (check->held.length == 0 && isspace((unsigned char)bytes[0])) {
        if (!check->proxy_headers)
            buffer_add_byte(out, bytes[0]);
        return 1;
    }
    struct host_name unused;
    if (check->held.length == 0 && !check->only_http &&
        tls_sni_read((const uint8_t *)bytes, 1, &unused) == HELLO_INCOMPLETE) {
        check->stage = STAGE_HELLO;
        return 0;
    }
    size_t used = hold_line(check, bytes, size);
    bool possible = could_be_request(check);
    bool endless = check->held.length > MAX_HELD && !strstr(check->held.data, " /");
    if (!possible && check->only_http)
        refuse(check, "something other than an HTTP request was sent where one must come");
    else if (!possible || (endless && !check->only_http))
        finish(check, out);
    else if (held_ends(check, "\n"))
        check->stage = STAGE_HEAD;
    else if (!check->only_http)
        send_held(check, out);
    return used;
}

static size_t feed_hello(struct host_check *check, const char *bytes, size_t size,
                         struct buffer *out)
{
    buffer_add(&check->held, bytes, size);
    struct host_name name;
    enum tls_sni_result result =
        tls_sni_read((const uint8_t *)check->held.data, check->held.length, &name);
    if (result == HELLO_MALFORMED)
        refuse(check, "the TLS hello is malformed, so its server name is unclear");
    if (result == HELLO_FOUND && name.text[0])
        check_name(check, "the TLS server name", name.text);
    if (result != HELLO_INCOMPLETE && check->stage != STAGE_REFUSED)
        finish(check, out);
    return size;
}

static size_t feed(struct host_check *check, const char *bytes, size_t size, struct buffer *out)
{
    switch (check->stage) {
    case STAGE_FIRST_LINE:
        return feed_first_line(check, bytes, size, out);
    case STAGE_HELLO:
        return feed_hello(check, bytes, size, out);
    case STAGE_HEAD:
        return feed_head(check, bytes, size, out);
    case STAGE_BODY:
        size = parse(check, &body_callbacks, bytes, size);
        break;
    default:
        break;
    }
    if (check->stage != STAGE_REFUSED)
        buffer_add(out, bytes, size);
    return size;
}

enum host_check_result host_check_feed(struct host_check *check, const char *bytes, size_t size,
                                       struct buffer *out)
{
    for (size_t used = 0; used < size && check->stage != STAGE_REFUSED;) {
        used += feed(check, bytes + used, size - used, out);
        if (check->held.length > MAX_HELD)
            refuse(check, "the TLS hello or HTTP request head is too long to check");
    }
    if (check->stage == STAGE_REFUSED)
        return HOST_CHECK_REFUSED;
    return check->stage == STAGE_FINISHED ? HOST_CHECK_FINISHED : HOST_CHECK_WATCHING;
}
