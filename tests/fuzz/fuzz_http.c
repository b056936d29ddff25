/* The input is a piece size, what the run sends, a 0xff byte, and what the server sends. */
#include "share/base/text.h"
#include "supervisor/core/url_normalise.h"
#include "supervisor/helpers/http/exchange.h"

#include <assert.h>

#define VALUE "Zvalue01"

static void ask(const char *method, const char *path, void *data)
{
    AUTO_BUFFER struct buffer again = { 0 };
    assert(url_is_method(method));
    assert(!url_normalise(path, strlen(path), &again) && text_equal(again.data, path));
    assert(!strstr(path, "//") && !strstr(path, "/../") && !strstr(path, "/./"));
}

static void refused(const char *method, const char *path, const char *reason, void *data)
{
    assert(*reason);
}

/* The server must find the same request, with the same framing, as was allowed. */
static void check_head(const struct exchange *exchange)
{
    AUTO(http_message_release) struct http_message sent = { 0 };
    AUTO_BUFFER struct buffer head = { 0 };
    buffer_add(&head, exchange->outgoing.head.data, exchange->outgoing.head.length);
    http_message_expect(&sent, HTTP_REQUEST, false);
    assert(http_message_read(&sent, &head, NULL) == MESSAGE_HEAD && head.length == 1);
    assert(sent.parser.method == exchange->request.parser.method);
    assert(sent.chunked == exchange->request.chunked);
    assert(sent.parser.content_length == exchange->request.parser.content_length);
    assert(strcspn(sent.start.data, "?") == exchange->outgoing.path.length);
    assert(text_starts(sent.start.data, exchange->outgoing.path.data));
}

static void run_until_idle(struct exchange *exchange)
{
    do {
        while (exchange->state == EXCHANGE_DECIDING)
            exchange_allow(exchange);
        if (exchange->state == EXCHANGE_ALLOWED) {
            check_head(exchange);
            exchange_send(exchange);
        }
    } while (exchange_advance(exchange));
}

static void feed(struct exchange *exchange, struct http_side *side, const uint8_t *at,
                 const uint8_t *end, size_t piece)
{
    for (; at < end; at += piece) {
        piece = (size_t)(end - at) < piece ? (size_t)(end - at) : piece;
        buffer_add(&side->in, at, piece);
        run_until_idle(exchange);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct exchange_calls calls = { ask, refused };
    const uint8_t *middle = size > 1 ? memchr(data + 1, 0xff, size - 1) : NULL;
    if (!middle || size > MAX_PATH)
        return 0;
    char *hosts[] = { (char[]){ "h" }, NULL };
    struct secret_setting setting = { .hosts = { hosts, 1 } };
    struct secret secret = { &setting, (char[]){ VALUE }, (char[]){ "masked01" } };
    struct secrets secrets = { &secret, 1 };
    struct http_side client = { 0 };
    struct http_side server = { 0 };
    struct exchange exchange = { .origin = { "h", &secrets, .confidential = true },
                                 .client = &client,
                                 .server = &server,
                                 .calls = &calls };
    exchange_start(&exchange);
    feed(&exchange, &client, data + 1, middle, data[0] + 1);
    feed(&exchange, &server, middle + 1, data + size, data[0] + 1);
    bool tunnel = exchange.response.parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS;
    server.ended = true;
    run_until_idle(&exchange);

    /* A frame header can spell part of the value by chance. */
    const char *found = memmem(buffer_text(&client.out), client.out.length, VALUE, strlen(VALUE));
    assert(!found || tunnel);
    exchange_release(&exchange);
    buffer_release(&client.in);
    buffer_release(&client.out);
    buffer_release(&server.in);
    buffer_release(&server.out);
    return 0;
}
