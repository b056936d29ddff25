#include "supervisor/net/connect/host_check.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/net/connect/tls_sni.h"

#include <ctype.h>
#include <http_parser.h>

enum { MAX_HELD = 72 * 1024, MAX_METHOD = 32 };

enum stage { STAGE_FIRST_LINE, STAGE_HELLO, STAGE_HEAD, STAGE_BODY, STAGE_FINISHED, STAGE_REFUSED };

struct guard {
    char *host;
    struct address asked;
    char *proxy_headers; /* NULL without a proxy */
    enum stage stage;
    bool only_http;     /* another protocol cannot begin here */
    struct buffer held; /* the hello or head so far, */
    size_t sent;        /* of which this much has gone on already */
    http_parser parser;
    bool in_host_header;
    bool head_ended;
    char *reason;
    char *other_host;
};

struct guard *guard_new(const char *host, const struct address *asked)
{
    struct guard *guard = memory_new(sizeof(*guard));
    struct address literal;
    guard->host = string_copy(host);
    guard->asked = *asked;
    guard->stage = address_parse(host, &literal) ? STAGE_FINISHED : STAGE_FIRST_LINE;
    return guard;
}

void guard_free(struct guard *guard)
{
    if (!guard)
        return;
    buffer_release(&guard->held);
    free(guard->host);
    free(guard->proxy_headers);
    free(guard->reason);
    free(guard->other_host);
    free(guard);
}

void guard_use_proxy(struct guard *guard, const char *headers)
{
    guard->proxy_headers = string_copy(headers);
    guard->only_http = true;
    guard->stage = STAGE_FIRST_LINE;
}

const char *guard_reason(const struct guard *guard)
{
    return guard->reason;
}

const char *guard_other_host(const struct guard *guard)
{
    return guard->other_host;
}

static void refuse(struct guard *guard, const char *reason)
{
    if (guard->stage != STAGE_REFUSED)
        guard->reason = string_copy(reason);
    guard->stage = STAGE_REFUSED;
}

static bool is_approved(const struct guard *guard, const char *text)
{
    bool local = text_equal(guard->host, "localhost");
    struct address address;
    if (address_parse(text, &address))
        return address_same_ip(&address, &guard->asked) ||
               (local && (address_is_loopback(&address) || address_is_any(&address)));
    struct host_name name;
    char machine[MAX_NAME + 1] = "";
    if (!name_clean(text, &name))
        return false;
    if (local && gethostname(machine, MAX_NAME) == 0 && strcasecmp(machine, name.text) == 0)
        return true;
    return text_equal(name.text, guard->host) || (local && name_is_local(name.text));
}

static void check_name(struct guard *guard, const char *what, const char *name)
{
    if (guard->stage == STAGE_REFUSED || is_approved(guard, name))
        return;
    guard->other_host = memory_copy(name, strnlen(name, MAX_NAME));
    AUTO_FREE char *reason = string_format("%s is %s, on a connection that was allowed to %s", what,
                                           guard->other_host, guard->host);
    refuse(guard, reason);
}

static void check_authority(struct guard *guard, const char *at, size_t size)
{
    AUTO_FREE char *name = memory_copy(at, size);
    while (size > 0 && isblank((unsigned char)name[size - 1]))
        name[--size] = '\0';
    char *colon = strrchr(name, ':');
    if (colon && colon[1 + strspn(colon + 1, "0123456789")] == '\0')
        *colon = '\0';
    check_name(guard, "the HTTP host", name);
}

static int on_url(http_parser *parser, const char *at, size_t size)
{
    struct guard *guard = parser->data;
    struct http_parser_url url;
    http_parser_url_init(&url);
    if (at[0] == '/')
        return 0;
    if (guard->proxy_headers)
        return -1;
    if (size == 1 && at[0] == '*')
        return 0;
    if (http_parser_parse_url(at, size, parser->method == HTTP_CONNECT, &url) != 0)
        return -1;
    AUTO_FREE char *name =
        memory_copy(at + url.field_data[UF_HOST].off, url.field_data[UF_HOST].len);
    check_name(guard, "the HTTP host", name);
    return 0;
}

static int on_header_field(http_parser *parser, const char *at, size_t size)
{
    struct guard *guard = parser->data;
    guard->in_host_header = size == strlen("host") && strncasecmp(at, "host", size) == 0;
    /* The parser lets "Host : name" through as another header, and some servers do not. */
    return memchr(at, ' ', size) ? -1 : 0;
}

static int on_header_value(http_parser *parser, const char *at, size_t size)
{
    struct guard *guard = parser->data;
    if (guard->in_host_header)
        check_authority(guard, at, size);
    return 0;
}

static int on_headers_complete(http_parser *parser)
{
    struct guard *guard = parser->data;
    guard->head_ended = true;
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

static size_t parse(struct guard *guard, const http_parser_settings *callbacks, const char *bytes,
                    size_t size)
{
    size_t used = http_parser_execute(&guard->parser, callbacks, bytes, size);
    enum http_errno state = HTTP_PARSER_ERRNO(&guard->parser);
    if (state != HPE_OK && state != HPE_PAUSED)
        refuse(guard, "the HTTP request is malformed, so its host is unclear");
    if (state == HPE_PAUSED && guard->stage != STAGE_REFUSED) {
        guard->stage = STAGE_FIRST_LINE;
        guard->only_http = guard->proxy_headers || !guard->parser.upgrade;
    }
    return used;
}

static void send_held(struct guard *guard, struct buffer *out)
{
    buffer_add(out, buffer_text(&guard->held) + guard->sent, guard->held.length - guard->sent);
    guard->sent = guard->held.length;
}

static void forget_held(struct guard *guard)
{
    buffer_release(&guard->held);
    guard->sent = 0;
}

static void finish(struct guard *guard, struct buffer *out)
{
    send_held(guard, out);
    forget_held(guard);
    guard->stage = STAGE_FINISHED;
}

static void send_to_proxy(struct guard *guard, size_t method, struct buffer *out)
{
    const char *head = guard->held.data;
    const char *path = head + method + strspn(head + method, " ");
    const char *headers = strchr(head, '\n') + 1;
    AUTO_FREE char *target = address_target(guard->host, guard->asked.port);
    if (guard->asked.port == 80)
        *strrchr(target, ':') = '\0';
    buffer_add_format(out, "%.*s http://%s%.*s%s%s", (int)method, head, target,
                      (int)(headers - path), path, guard->proxy_headers, headers);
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

static void read_head(struct guard *guard, struct buffer *out)
{
    const char *head = guard->held.data;
    size_t method = token_length(head);
    /* The parser knows a fixed list of methods, and only CONNECT changes the framing. */
    const char *known = text_starts(head, "CONNECT ") ? "CONNECT" : "POST";
    http_parser_init(&guard->parser, HTTP_REQUEST);
    guard->parser.data = guard;
    guard->head_ended = false;
    guard->stage = STAGE_BODY;
    if (method > 0 && has_plain_lines(&guard->held)) {
        parse(guard, &head_callbacks, known, strlen(known));
        parse(guard, &head_callbacks, head + method, guard->held.length - method);
    }
    if (!guard->head_ended)
        refuse(guard, "the HTTP request is malformed, so its host is unclear");
    if (guard->stage == STAGE_REFUSED)
        return;
    if (guard->proxy_headers)
        send_to_proxy(guard, method, out);
    else
        send_held(guard, out);
    forget_held(guard);
}

static size_t hold_line(struct guard *guard, const char *bytes, size_t size)
{
    const char *end = memchr(bytes, '\n', size);
    size_t used = end ? (size_t)(end + 1 - bytes) : size;
    buffer_add(&guard->held, bytes, used);
    return used;
}

static bool held_ends(const struct guard *guard, const char *end)
{
    size_t size = strlen(end);
    return guard->held.length >= size &&
           memcmp(guard->held.data + guard->held.length - size, end, size) == 0;
}

static size_t feed_head(struct guard *guard, const char *bytes, size_t size, struct buffer *out)
{
    size_t used = hold_line(guard, bytes, size);
    if (held_ends(guard, "\n\r\n") || held_ends(guard, "\n\n"))
        read_head(guard, out);
    return used;
}

static bool could_be_request(const struct guard *guard)
{
    const char *line = guard->held.data;
    size_t method = token_length(line);
    if (method == 0 || method > MAX_METHOD)
        return false;
    if (method < guard->held.length && !isspace((unsigned char)line[method]))
        return false;
    if (!held_ends(guard, "\n"))
        return true;
    /* Looser than the grammar, as some servers are: the parser then refuses what is odd. */
    const char *end = line + guard->held.length;
    for (const char *at = line + method; at < end; at++)
        if (isspace((unsigned char)*at) && strncasecmp(at + 1, "HTTP/", strlen("HTTP/")) == 0)
            return !text_equal(line, "PRI * HTTP/2.0\r\n");
    return false;
}

static size_t feed_first_line(struct guard *guard, const char *bytes, size_t size,
                              struct buffer *out)
{
    if (guard->held.length == 0 && isspace((unsigned char)bytes[0])) {
        if (!guard->proxy_headers)
            buffer_add_byte(out, bytes[0]);
        return 1;
    }
    struct host_name unused;
    if (guard->held.length == 0 && !guard->only_http &&
        hello_read((const uint8_t *)bytes, 1, &unused) == HELLO_INCOMPLETE) {
        guard->stage = STAGE_HELLO;
        return 0;
    }
    size_t used = hold_line(guard, bytes, size);
    bool possible = could_be_request(guard);
    bool endless = guard->held.length > MAX_HELD && !strstr(guard->held.data, " /");
    if (!possible && guard->only_http)
        refuse(guard, "something other than an HTTP request was sent where one must come");
    else if (!possible || (endless && !guard->only_http))
        finish(guard, out);
    else if (held_ends(guard, "\n"))
        guard->stage = STAGE_HEAD;
    else if (!guard->only_http)
        send_held(guard, out);
    return used;
}

static size_t feed_hello(struct guard *guard, const char *bytes, size_t size, struct buffer *out)
{
    buffer_add(&guard->held, bytes, size);
    struct host_name name;
    enum hello_result result =
        hello_read((const uint8_t *)guard->held.data, guard->held.length, &name);
    if (result == HELLO_MALFORMED)
        refuse(guard, "the TLS hello is malformed, so its server name is unclear");
    if (result == HELLO_FOUND && name.text[0])
        check_name(guard, "the TLS server name", name.text);
    if (result != HELLO_INCOMPLETE && guard->stage != STAGE_REFUSED)
        finish(guard, out);
    return size;
}

static size_t feed(struct guard *guard, const char *bytes, size_t size, struct buffer *out)
{
    switch (guard->stage) {
    case STAGE_FIRST_LINE:
        return feed_first_line(guard, bytes, size, out);
    case STAGE_HELLO:
        return feed_hello(guard, bytes, size, out);
    case STAGE_HEAD:
        return feed_head(guard, bytes, size, out);
    case STAGE_BODY:
        size = parse(guard, &body_callbacks, bytes, size);
        break;
    default:
        break;
    }
    if (guard->stage != STAGE_REFUSED)
        buffer_add(out, bytes, size);
    return size;
}

enum guard_result guard_feed(struct guard *guard, const char *bytes, size_t size,
                             struct buffer *out)
{
    for (size_t used = 0; used < size && guard->stage != STAGE_REFUSED;) {
        used += feed(guard, bytes + used, size - used, out);
        if (guard->held.length > MAX_HELD)
            refuse(guard, "the TLS hello or HTTP request head is too long to check");
    }
    if (guard->stage == STAGE_REFUSED)
        return GUARD_REFUSED;
    return guard->stage == STAGE_FINISHED ? GUARD_FINISHED : GUARD_WATCHING;
}
