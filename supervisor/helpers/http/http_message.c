#include "supervisor/helpers/http/http_message.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

bool field_is(const char *name, const char *wanted)
{
    for (; *name && *wanted; name++, wanted++)
        if ((*name == '_' ? '-' : tolower((unsigned char)*name)) != *wanted)
            return false;
    return *name == *wanted;
}

bool field_is_among(const char *name, const char *const *wanted)
{
    for (; *wanted; wanted++)
        if (field_is(name, *wanted))
            return true;
    return false;
}

const char *fields_get(const struct http_fields *fields, const char *name)
{
    for (size_t i = fields->names.count; i-- > 0;)
        if (field_is(fields->names.items[i], name))
            return fields->values.items[i];
    return NULL;
}

size_t fields_count(const struct http_fields *fields, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < fields->names.count; i++)
        count += field_is(fields->names.items[i], name);
    return count;
}

void field_add(struct buffer *out, const char *name, const char *value)
{
    buffer_add_format(out, "%s: %s\r\n", name, value);
}

static bool has_control(const struct buffer *text)
{
    for (size_t i = 0; i < text->length; i++)
        if ((unsigned char)text->data[i] < ' ' && text->data[i] != '\t')
            return true;
    return false;
}

static bool is_token(const struct buffer *text)
{
    for (size_t i = 0; i < text->length; i++) {
        unsigned char byte = text->data[i];
        if (byte <= ' ' || byte >= 0x7f || strchr("\"(),/:;<=>?@[\\]{}", byte))
            return false;
    }
    return text->length > 0;
}

static int fail(struct http_message *message, const char *fault)
{
    message->fault = fault;
    return -1;
}

static int finish_field(struct http_message *message)
{
    if (!message->in_value)
        return 0;
    message->in_value = false;
    struct buffer *value = &message->value;
    if (!is_token(&message->name) || has_control(value))
        return fail(message, "a header has a character that is not allowed there");
    while (value->length && isblank((unsigned char)value->data[value->length - 1]))
        buffer_resize(value, value->length - 1);
    struct http_fields *fields = message->head_read ? &message->trailers : &message->headers;
    string_list_give(&fields->names, buffer_take(&message->name));
    string_list_give(&fields->values, buffer_take(value));
    return 0;
}

static int collect(struct http_message *message, struct buffer *into, const char *bytes,
                   size_t size)
{
    message->field_bytes += size;
    if (message->field_bytes > MAX_HEAD)
        return fail(message, "the headers are longer than 64 KiB");
    buffer_add(into, bytes, size);
    return 0;
}

static int on_start(http_parser *parser, const char *bytes, size_t size)
{
    struct http_message *message = parser->data;
    return collect(message, &message->start, bytes, size);
}

static int on_name(http_parser *parser, const char *bytes, size_t size)
{
    struct http_message *message = parser->data;
    return finish_field(message) ?: collect(message, &message->name, bytes, size);
}

static int on_value(http_parser *parser, const char *bytes, size_t size)
{
    struct http_message *message = parser->data;
    message->in_value = true;
    return collect(message, &message->value, bytes, size);
}

/* The headers that are passed on must say just what the parser took them to say. */
static bool framing_is_plain(const struct http_message *message)
{
    const struct http_fields *headers = &message->headers;
    const char *length = fields_get(headers, "content-length");
    const char *coding = fields_get(headers, "transfer-encoding");
    if (fields_count(headers, "content-length") + fields_count(headers, "transfer-encoding") > 1)
        return false;
    if (coding)
        return message->chunked && message->parser.http_minor == 1 &&
               strcasecmp(coding, "chunked") == 0;
    if (length)
        return !message->chunked && *length && strspn(length, "0123456789") == strlen(length) &&
               strtoull(length, NULL, 10) == message->parser.content_length;
    return !message->chunked && message->parser.content_length == ULLONG_MAX;
}

static bool has_body(const struct http_message *message)
{
    const http_parser *parser = &message->parser;
    if (parser->type == HTTP_REQUEST)
        return message->chunked ||
               (parser->content_length > 0 && parser->content_length != ULLONG_MAX);
    return !message->answers_head && parser->status_code >= HTTP_STATUS_OK &&
           parser->status_code != HTTP_STATUS_NO_CONTENT &&
           parser->status_code != HTTP_STATUS_NOT_MODIFIED && parser->content_length > 0;
}

static int on_head(http_parser *parser)
{
    struct http_message *message = parser->data;
    if (finish_field(message) < 0)
        return -1;
    message->chunked = parser->flags & F_CHUNKED;
    if (parser->http_major != 1 || parser->http_minor > 1 || has_control(&message->start))
        return fail(message, "it is not HTTP/1.0 or HTTP/1.1");
    if (!framing_is_plain(message))
        return fail(message, "its Content-Length or Transfer-Encoding is ambiguous");
    message->has_body = has_body(message);
    message->keep_alive =
        http_should_keep_alive(parser) ||
        (!message->has_body && parser->http_minor == 1 && !(parser->flags & F_CONNECTION_CLOSE));
    message->head_read = true;
    http_parser_pause(parser, 1);
    return message->has_body ? 0 : 1;
}

static int on_body(http_parser *parser, const char *bytes, size_t size)
{
    struct http_message *message = parser->data;
    buffer_add(message->body, bytes, size);
    return 0;
}

static int on_end(http_parser *parser)
{
    struct http_message *message = parser->data;
    if (finish_field(message) < 0)
        return -1;
    message->ended = true;
    http_parser_pause(parser, 1);
    return 0;
}

static const http_parser_settings callbacks = {
    .on_url = on_start,
    .on_status = on_start,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_end,
};

/* The parser accepts folded lines and bare line feeds, about which servers disagree. */
static bool lines_are_plain(const struct buffer *head)
{
    for (size_t i = 0; i < head->length; i++)
        if (head->data[i] == '\n' &&
            (i == 0 || head->data[i - 1] != '\r' || isblank((unsigned char)head->data[i + 1])))
            return false;
    return true;
}

static enum message_step bad(struct http_message *message, const char *fault)
{
    message->fault = message->fault ?: fault;
    return MESSAGE_BAD;
}

enum message_step http_message_read(struct http_message *message, struct buffer *in,
                                    struct buffer *body)
{
    if (in->length == 0)
        return MESSAGE_MORE;
    bool in_head = !message->head_read;
    message->body = body;
    size_t used = http_parser_execute(&message->parser, &callbacks, in->data, in->length);
    enum http_errno status = HTTP_PARSER_ERRNO(&message->parser);
    if (status != HPE_OK && status != HPE_PAUSED)
        return bad(message, http_errno_description(status));
    http_parser_pause(&message->parser, 0);
    if (in_head)
        buffer_add(&message->raw_head, in->data, used);
    buffer_drop(in, used);
    if (message->raw_head.length > MAX_HEAD)
        return bad(message, "the headers are longer than 64 KiB");
    if (!in_head || !message->head_read)
        return message->ended ? MESSAGE_END : MESSAGE_MORE;
    if (message->parser.type == HTTP_REQUEST && !lines_are_plain(&message->raw_head))
        return bad(message, "a header is folded or its line does not end in CRLF");
    return MESSAGE_HEAD;
}

bool http_message_runs_to_close(const struct http_message *message)
{
    return message->has_body && !message->chunked &&
           !fields_get(&message->headers, "content-length");
}

void http_message_add_body(const struct http_message *message, const struct buffer *body,
                           struct buffer *out)
{
    if (body->length == 0)
        return;
    if (message->chunked)
        buffer_add_format(out, "%zx\r\n", body->length);
    buffer_add(out, body->data, body->length);
    if (message->chunked)
        buffer_add_text(out, "\r\n");
}

void http_message_release(struct http_message *message)
{
    string_list_release(&message->headers.names);
    string_list_release(&message->headers.values);
    string_list_release(&message->trailers.names);
    string_list_release(&message->trailers.values);
    buffer_release(&message->start);
    buffer_release(&message->raw_head);
    buffer_release(&message->name);
    buffer_release(&message->value);
}

void http_message_expect(struct http_message *message, enum http_parser_type type,
                         bool answers_head)
{
    http_message_release(message);
    *message = (struct http_message){ .answers_head = answers_head };
    http_parser_init(&message->parser, type);
    message->parser.data = message;
}
