/* http_message.h - reads one HTTP/1 message a piece at a time, and writes its parts again. Whatever
 * is passed on is written anew from what was read, so both ends see the same framing. Pure logic.
 */
#pragma once

#include "share/base/string_list.h"

#include <http_parser.h>

enum { MAX_HEAD = 64 * 1024 };

struct http_fields {
    struct string_list names;
    struct string_list values;
};

struct http_message {
    http_parser parser;
    struct buffer start; /* a request's target, or a response's reason phrase */
    struct http_fields headers;
    struct http_fields trailers;
    bool chunked;
    bool has_body;
    bool keep_alive;
    const char *fault; /* after MESSAGE_BAD */

    bool answers_head;
    bool head_read;
    bool ended;
    bool in_value;
    size_t field_bytes;
    struct buffer raw_head;
    struct buffer name;
    struct buffer value;
    struct buffer *body;
};

enum message_step { MESSAGE_MORE, MESSAGE_HEAD, MESSAGE_END, MESSAGE_BAD };

/* Starts on the next message. The struct is zeroed or has been used. */
void http_message_expect(struct http_message *message, enum http_parser_type type,
                         bool answers_head);
void http_message_release(struct http_message *message);

/* Consumes in up to the next step, adding any of the body, without its chunking, to body. */
enum message_step http_message_read(struct http_message *message, struct buffer *in,
                                    struct buffer *body);

/* Whether only the end of the connection ends this body. */
bool http_message_runs_to_close(const struct http_message *message);

void http_message_add_body(const struct http_message *message, const struct buffer *body,
                           struct buffer *out);

/* Names are compared without letter case, and with _ for -, as CGI-style servers compare them. */
bool field_is(const char *name, const char *wanted);
bool field_is_among(const char *name, const char *const *wanted);

/* The last value, or NULL. */
const char *fields_get(const struct http_fields *fields, const char *name);
size_t fields_count(const struct http_fields *fields, const char *name);
void field_add(struct buffer *out, const char *name, const char *value);
