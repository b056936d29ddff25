#include "supervisor/helpers/http/exchange.h"

#include "share/base/memory.h"

#include <string.h>

void exchange_start(struct exchange *exchange)
{
    http_message_expect(&exchange->request, HTTP_REQUEST, false);
    outgoing_release(&exchange->outgoing);
    exchange->allowed = 0;
    exchange->answering = false;
    exchange->state = EXCHANGE_IDLE;
}

void exchange_release(struct exchange *exchange)
{
    http_message_release(&exchange->request);
    http_message_release(&exchange->response);
    outgoing_release(&exchange->outgoing);
    mask_release(&exchange->mask);
}

static bool is_head(const struct exchange *exchange)
{
    return exchange->request.head_read && exchange->request.parser.method == HTTP_HEAD;
}

void exchange_refuse(struct exchange *exchange, enum http_status status, const char *reason)
{
    exchange->state = EXCHANGE_OVER;
    if (exchange->answering)
        return;
    AUTO_FREE char *body = string_format("gatehouse: %s\n", reason);
    buffer_add_format(&exchange->client->out,
                      "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
                      "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                      status, http_status_str(status), strlen(body), is_head(exchange) ? "" : body);
}

static void reject(struct exchange *exchange, enum http_status status, const char *what,
                   const char *fault)
{
    const struct outgoing *outgoing = &exchange->outgoing;
    AUTO_FREE char *reason = string_format("%s%s", what, fault);
    exchange->calls->refused(outgoing->methods.count ? outgoing->methods.items[0] : "",
                             buffer_text(&outgoing->path), reason, exchange->data);
    exchange_refuse(exchange, status, reason);
}

static void reject_request(struct exchange *exchange)
{
    reject(exchange, HTTP_STATUS_BAD_REQUEST,
           "this host's requests are inspected, and this is no plain HTTP/1 request: ",
           exchange->request.fault);
}

static void reject_response(struct exchange *exchange, const char *fault)
{
    reject(exchange, HTTP_STATUS_BAD_GATEWAY, "the response cannot be passed on: ", fault);
}

static void ask_about_next(struct exchange *exchange)
{
    const struct outgoing *outgoing = &exchange->outgoing;
    bool all = exchange->allowed == outgoing->methods.count;
    exchange->state = all ? EXCHANGE_ALLOWED : EXCHANGE_DECIDING;
    if (!all)
        exchange->calls->ask(outgoing->methods.items[exchange->allowed], outgoing->path.data,
                             exchange->data);
}

void exchange_allow(struct exchange *exchange)
{
    exchange->allowed++;
    ask_about_next(exchange);
}

void exchange_send(struct exchange *exchange)
{
    buffer_add(&exchange->server->out, exchange->outgoing.head.data,
               exchange->outgoing.head.length);
    http_message_expect(&exchange->response, HTTP_RESPONSE, is_head(exchange));
    exchange->state = EXCHANGE_RELAYING;
}

static void read_request_head(struct exchange *exchange)
{
    if (exchange->client->out.length >= SIDE_FULL)
        return;
    enum message_step step = http_message_read(&exchange->request, &exchange->client->in, NULL);
    if (step == MESSAGE_BAD) {
        reject_request(exchange);
    } else if (step == MESSAGE_HEAD) {
        const char *fault = rewrite_request(&exchange->origin, &exchange->request,
                                            &exchange->outgoing, &exchange->mask);
        if (fault)
            reject(exchange, HTTP_STATUS_FORBIDDEN, "", fault);
        else
            ask_about_next(exchange);
    } else if (exchange->client->ended || exchange->server->ended || exchange->server->in.length) {
        exchange->state = EXCHANGE_OVER;
    }
}

static void pass_request_body(struct exchange *exchange)
{
    struct http_message *request = &exchange->request;
    struct http_side *server = exchange->server;
    if (!request->ended && server->out.length < SIDE_FULL) {
        AUTO_BUFFER struct buffer body = { 0 };
        enum message_step step = http_message_read(request, &exchange->client->in, &body);
        if (step == MESSAGE_BAD) {
            reject_request(exchange);
            return;
        }
        http_message_add_body(request, &body, &server->out);
        if (step == MESSAGE_END && request->chunked)
            rewrite_trailers(request, &server->out);
    }
    if (exchange->client->ended && exchange->client->in.length == 0)
        server->ending = true;
}

/* Adds the fields and the empty line to text, and gives it to the client, masked. */
static void send_fields(struct exchange *exchange, struct buffer *text,
                        const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->names.count; i++)
        field_add(text, fields->names.items[i], fields->values.items[i]);
    buffer_add_text(text, "\r\n");
    mask_feed(&exchange->mask, text->data, text->length, &exchange->client->out);
}

static const char *response_fault(const struct exchange *exchange)
{
    const struct http_message *response = &exchange->response;
    const struct http_fields *headers = &response->headers;
    if (response->parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS &&
        !(exchange->outgoing.websocket && exchange->request.ended &&
          strcasecmp(fields_get(headers, "upgrade") ?: "", "websocket") == 0))
        return "it switches to a protocol that was not asked for";
    if (!exchange->mask.hidden.count || !response->has_body)
        return NULL;
    for (size_t i = 0; i < headers->names.count; i++)
        if (field_is(headers->names.items[i], "content-encoding") && *headers->values.items[i] &&
            strcasecmp(headers->values.items[i], "identity") != 0)
            return "it is compressed, so a secret in it could not be masked";
    if (response->parser.status_code == HTTP_STATUS_PARTIAL_CONTENT)
        return "it is a range, so a secret in it could not be masked";
    return NULL;
}

static void pass_response_head(struct exchange *exchange)
{
    const struct http_message *response = &exchange->response;
    const char *fault = response_fault(exchange);
    if (fault) {
        reject_response(exchange, fault);
        return;
    }
    unsigned status = response->parser.status_code;
    exchange->answering = status >= HTTP_STATUS_OK || status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    /* The server may or may not read the rest of a request that it has answered early. */
    exchange->outgoing.last |= exchange->answering && !exchange->request.ended;

    AUTO_BUFFER struct buffer head = { 0 };
    buffer_add_format(&head, "HTTP/1.%d %03u %s\r\n", response->parser.http_minor, status,
                      buffer_text(&response->start));
    if (exchange->answering && exchange->outgoing.last)
        field_add(&head, "Connection", "close");
    send_fields(exchange, &head, &response->headers);
}

static void finish_response(struct exchange *exchange)
{
    struct http_message *response = &exchange->response;
    if (!exchange->answering) {
        http_message_expect(response, HTTP_RESPONSE, is_head(exchange));
        return;
    }
    if (response->has_body && response->chunked) {
        AUTO_BUFFER struct buffer end = { 0 };
        buffer_add_text(&end, "0\r\n");
        send_fields(exchange, &end, &response->trailers);
    }
    if (response->parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS)
        exchange->state = EXCHANGE_TUNNEL;
    else if (response->keep_alive && exchange->request.keep_alive && !exchange->outgoing.last)
        exchange_start(exchange);
    else
        exchange->state = EXCHANGE_OVER;
}

static void pass_response(struct exchange *exchange)
{
    struct http_message *response = &exchange->response;
    struct http_side *server = exchange->server;
    if (exchange->client->out.length >= SIDE_FULL)
        return;
    AUTO_BUFFER struct buffer body = { 0 };
    AUTO_BUFFER struct buffer masked = { 0 };
    enum message_step step = http_message_read(response, &server->in, &body);
    bool closed = step == MESSAGE_MORE && server->ended && server->in.length == 0;
    mask_feed(&exchange->mask, body.data, body.length, &masked);
    /* What is held of a body that was cut short may be the start of a value, and is dropped. */
    if (step == MESSAGE_END || (closed && http_message_runs_to_close(response)))
        mask_flush(&exchange->mask, &masked);
    http_message_add_body(response, &masked, &exchange->client->out);

    if (step == MESSAGE_BAD)
        reject_response(exchange, response->fault);
    else if (step == MESSAGE_HEAD)
        pass_response_head(exchange);
    else if (step == MESSAGE_END)
        finish_response(exchange);
    else if (closed)
        exchange->state = EXCHANGE_OVER;
}

static void pass_bytes(struct http_side *from, struct http_side *to)
{
    if (from->in.length && to->out.length < SIDE_FULL) {
        buffer_add(&to->out, from->in.data, from->in.length);
        buffer_resize(&from->in, 0);
    }
    to->ending |= from->ended && from->in.length == 0;
}

static void pass_tunnel(struct exchange *exchange)
{
    struct http_side *client = exchange->client;
    struct http_side *server = exchange->server;
    pass_bytes(client, server);
    if (!exchange->mask.hidden.count) {
        pass_bytes(server, client);
    } else if (client->out.length < SIDE_FULL) {
        if (!websocket_pass(&exchange->frames, &exchange->mask, &server->in, &client->out))
            reject_response(exchange, "a WebSocket frame is malformed or compressed");
        client->ending |= server->ended;
    }
}

bool exchange_advance(struct exchange *exchange)
{
    enum exchange_state state = exchange->state;
    size_t unread = exchange->client->in.length + exchange->server->in.length;
    size_t produced = exchange->client->out.length;
    if (state == EXCHANGE_IDLE)
        read_request_head(exchange);
    if (state == EXCHANGE_RELAYING)
        pass_request_body(exchange);
    if (exchange->state == EXCHANGE_RELAYING)
        pass_response(exchange);
    if (state == EXCHANGE_TUNNEL)
        pass_tunnel(exchange);
    return state != exchange->state || produced != exchange->client->out.length ||
           unread != exchange->client->in.length + exchange->server->in.length;
}
