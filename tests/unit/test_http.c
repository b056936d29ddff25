#include "tests/unit/unit.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/url_normalise.h"
#include "supervisor/helpers/http/exchange.h"

#define VALUE "real/value+0123456789"
#define MASKED "maskedmaskedmaskedabc"
#define HOST "Host: api.example.com\r\n"
#define GET "GET / HTTP/1.1\r\n" HOST "\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define IDENTITY "Accept-Encoding: identity\r\n"
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define SWITCHED "HTTP/1.1 101 Switching Protocols\r\n" UPGRADE

/* An exchange whose policy allows all but DELETE. */
struct rig {
    struct secret_setting setting;
    struct secret secret;
    struct secrets secrets;
    struct http_side client;
    struct http_side server;
    struct exchange exchange;
    struct buffer decided;
    bool denying;
    unsigned refusals;
};

static void ask(const char *method, const char *path, void *data)
{
    struct rig *rig = data;
    buffer_add_format(&rig->decided, "%s %s;", method, path);
    rig->denying = text_equal(method, "DELETE");
}

static void refused(const char *method, const char *path, const char *reason, void *data)
{
    ((struct rig *)data)->refusals++;
}

static void rig_start(struct rig *rig, const char *secret_host)
{
    static const struct exchange_calls calls = { ask, refused };
    string_list_add(&rig->setting.hosts, secret_host);
    rig->secret = (struct secret){ &rig->setting, VALUE, MASKED };
    rig->secrets = (struct secrets){ &rig->secret, 1 };
    rig->exchange =
        (struct exchange){ .origin = { "api.example.com", &rig->secrets, .confidential = true },
                           .client = &rig->client,
                           .server = &rig->server,
                           .calls = &calls,
                           .data = rig };
    exchange_start(&rig->exchange);
}

static void rig_release(struct rig *rig)
{
    exchange_release(&rig->exchange);
    string_list_release(&rig->setting.hosts);
    struct buffer *buffers[] = { &rig->client.in, &rig->client.out, &rig->server.in,
                                 &rig->server.out, &rig->decided };
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_release(buffers[i]);
}

#define RIG(secret_host)                                                                           \
    AUTO(rig_release) struct rig rig = { 0 };                                                      \
    rig_start(&rig, secret_host)

static void run_until_idle(struct rig *rig)
{
    struct exchange *exchange = &rig->exchange;
    for (;;) {
        if (exchange->state == EXCHANGE_DECIDING && rig->denying)
            exchange_refuse(exchange, HTTP_STATUS_FORBIDDEN, "no");
        else if (exchange->state == EXCHANGE_DECIDING)
            exchange_allow(exchange);
        else if (exchange->state == EXCHANGE_ALLOWED)
            exchange_send(exchange);
        else if (!exchange_advance(exchange))
            return;
    }
}

static void feed_bytes(struct rig *rig, struct http_side *side, const char *bytes, size_t size,
                       size_t piece)
{
    for (size_t at = 0; at < size; at += piece) {
        buffer_add(&side->in, bytes + at, size - at < piece ? size - at : piece);
        run_until_idle(rig);
    }
}

static void feed(struct rig *rig, struct http_side *side, const char *text)
{
    feed_bytes(rig, side, text, strlen(text), strlen(text));
}

static void expect(struct buffer *buffer, const char *text)
{
    assert_string_equal(buffer_text(buffer), text);
    buffer_resize(buffer, 0);
}

static void paths_have_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        { "/", "/" },
        { "//a///b/", "/a/b/" },
        { "/a/./b/../c", "/a/c" },
        { "/../../a", "/a" },
        { "/a/b/..", "/a/" },
        { "/a/%2e%2E/%67ists", "/gists" },
        { "/a/...", "/a/..." },
        { "/@scope%2fname", "/@scope%2Fname" },
        { "/caf\xc3\xa9%20x", "/caf%C3%A9%20x" },
        { "/a/..%2fb", NULL },
        { "/a/..;/b", NULL },
        { "/a%5cb", NULL },
        { "/a%00", NULL },
        { "/a%2", NULL },
        { "/a%zz", NULL },
        { "/a#b", NULL },
        { "*", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer normal = { 0 };
        const char *fault = url_normalise(cases[i][0], strlen(cases[i][0]), &normal);
        assert_string_equal(fault ? "refused" : normal.data, cases[i][1] ?: "refused");
    }
}

static void the_server_gets_what_was_allowed(void **state)
{
    RIG("other.example.com");
    feed(&rig, &rig.client,
         "GET https://API.example.com:443/a/../b//c?x=/../y HTTP/1.1\r\n" HOST
         "Upgrade: h2c\r\nEmpty:\r\nRange: bytes=1-\r\nKey: " MASKED "\r\n\r\n");
    expect(&rig.decided, "GET /b/c;");
    expect(&rig.server.out, "GET /b/c?x=/../y HTTP/1.1\r\n" HOST
                            "Empty: \r\nRange: bytes=1-\r\nKey: " MASKED "\r\n\r\n");
}

static void ambiguous_requests_never_reach_the_server(void **state)
{
#define POST "POST / HTTP/1.1\r\n" HOST
    static const char *const requests[] = {
        POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        POST "Content-Length: +1\r\n\r\n",
        POST "Content_Length: 1\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        POST "Transfer-Encoding : chunked\r\n\r\n",
        POST "Transfer_Encoding: chunked\r\n\r\n",
        POST "A: b\r\n c\r\n\r\n",
        POST "A: b\nC: d\r\n\r\n",
        POST HOST "\r\n",
        POST "X-Forwarded-Host: other.example.com\r\n\r\n",
        POST "X-Original-URL: /admin\r\n\r\n",
        POST "X-HTTP-Method-Override: delete\r\n\r\n",
        POST "X_HTTP_METHOD: GET, DELETE\r\n\r\n",
        "POST /?a=1&%5Fmethod=delete HTTP/1.1\r\n" HOST "\r\n",
        "POST / HTTP/1.0\r\n" HOST "Transfer-Encoding: chunked\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: api.example.com.example.org\r\n\r\n",
        "GET http://other.example.com/ HTTP/1.1\r\n" HOST "\r\n",
        "GET /\r\n\r\n",
        "CONNECT api.example.com:443 HTTP/1.1\r\n" HOST "\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "DELETE / HTTP/1.1\r\n" HOST "\r\n" GET,
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        RIG("other.example.com");
        feed(&rig, &rig.client, requests[i]);
        expect(&rig.server.out, "");
        assert_true(text_starts(buffer_text(&rig.client.out), "HTTP/1.1 40"));
        assert_int_equal(rig.exchange.state, EXCHANGE_OVER);
    }
}

static void an_endless_head_is_refused(void **state)
{
    RIG("other.example.com");
    feed(&rig, &rig.client, "GET / HTTP/1.1\r\n");
    for (int i = 0; i < MAX_HEAD / 6; i++)
        feed(&rig, &rig.client, "A: b\r\n");
    assert_int_equal(rig.refusals, 1);
}

static void secrets_go_into_headers_alone(void **state)
{
    RIG("*.example.com");
    feed(&rig, &rig.client,
         "POST /" MASKED " HTTP/1.1\r\n" HOST "Authorization: Bearer " MASKED
         "\r\nRange: bytes=0-3\r\nAccept-Encoding: gzip\r\nContent-Length: 21\r\n\r\n" MASKED);
    expect(&rig.server.out, "POST /" MASKED " HTTP/1.1\r\n" HOST "Authorization: Bearer " VALUE
                            "\r\nContent-Length: 21\r\n" IDENTITY "\r\n" MASKED);
}

static void secrets_stay_off_open_networks(void **state)
{
    RIG("api.example.com");
    rig.exchange.origin.confidential = false;
    feed(&rig, &rig.client, "GET / HTTP/1.1\r\n" HOST "Key: " MASKED "\r\n\r\n");
    expect(&rig.server.out, "");
    assert_int_equal(rig.refusals, 1);
}

static char *basic(const char *credentials)
{
    struct buffer text = { 0 };
    buffer_add_text(&text, "Authorization: Basic ");
    base64_add(&text, credentials, strlen(credentials));
    buffer_add_text(&text, "\r\n");
    return buffer_take(&text);
}

static void basic_credentials_are_swapped_both_ways(void **state)
{
    RIG("api.example.com");
    AUTO_FREE char *masked = basic("user:" MASKED);
    AUTO_FREE char *real = basic("user:" VALUE);
    AUTO_FREE char *request = string_format("GET / HTTP/1.1\r\n" HOST "%s\r\n", masked);
    AUTO_FREE char *response = string_format(OK "%s\r\n", real);
    feed(&rig, &rig.client, request);
    assert_non_null(strstr(rig.server.out.data, real));
    feed(&rig, &rig.server, response);
    assert_non_null(strstr(rig.client.out.data, masked));
}

static void echoes_are_masked_wherever_they_are_cut(void **state)
{
#define ECHO(value) OK "Echo: " value "\r\nContent-Length: 44\r\n\r\nrr" value value
    for (size_t piece = 1; piece < sizeof ECHO(VALUE); piece++) {
        RIG("api.example.com");
        feed(&rig, &rig.client, GET);
        feed_bytes(&rig, &rig.server, ECHO(VALUE), strlen(ECHO(VALUE)), piece);
        expect(&rig.client.out, ECHO(MASKED));
        assert_int_equal(rig.exchange.state, EXCHANGE_IDLE);
    }
}

static void escaped_echoes_are_masked(void **state)
{
    RIG("api.example.com");
    feed(&rig, &rig.client, GET);
    feed(&rig, &rig.server, OK "\r\nreal%2Fvalue%2B0123456789 real\\/value+0123456789");
    rig.server.ended = true;
    run_until_idle(&rig);
    expect(&rig.client.out, OK "\r\n" MASKED "xxxx " MASKED "x");
}

static void events_pass_at_once_and_chunks_hide_nothing(void **state)
{
    RIG("api.example.com");
    feed(&rig, &rig.client, GET);
    feed(&rig, &rig.server, OK "Transfer-Encoding: chunked\r\n\r\nc\r\ndata: real\n\n\r\n");
    expect(&rig.client.out, OK "Transfer-Encoding: chunked\r\n\r\nc\r\ndata: real\n\n\r\n");
    feed(&rig, &rig.server, "5\r\nreal/\r\n");
    feed(&rig, &rig.server, "10;x=y\r\nvalue+0123456789\r\n0\r\nEcho: " VALUE "\r\n\r\n");
    expect(&rig.client.out, "15\r\n" MASKED "\r\n0\r\nEcho: " MASKED "\r\n\r\n");
}

static void what_is_held_back_says_nothing_of_the_value(void **state)
{
    static const char *const guesses[] = { OK "\r\n> real", OK "\r\n> fake" };
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        RIG("api.example.com");
        feed(&rig, &rig.client, GET);
        feed(&rig, &rig.server, guesses[i]);
        expect(&rig.client.out, OK "\r\n> ");
    }
}

static void responses_that_cannot_be_masked_are_refused(void **state)
{
    static const char *const responses[] = {
        OK "Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\nreal",
        OK "Transfer-Encoding: gzip, chunked\r\n\r\n4\r\nreal\r\n",
        OK "Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\nreal",
        "HTTP/1.1 206 Partial Content\r\nContent-Length: 4\r\n\r\nreal",
        SWITCHED "real",
        "real\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(responses); i++) {
        RIG("api.example.com");
        feed(&rig, &rig.client, GET);
        feed(&rig, &rig.server, responses[i]);
        assert_true(text_starts(buffer_text(&rig.client.out), "HTTP/1.1 502"));
        assert_null(strstr(rig.client.out.data, "real"));
    }
}

static void pipelined_requests_take_turns(void **state)
{
    RIG("other.example.com");
    feed(&rig, &rig.client,
         "HEAD / HTTP/1.1\r\n" HOST "\r\n" GET "DELETE / HTTP/1.1\r\n" HOST "\r\n");
    expect(&rig.server.out, "HEAD / HTTP/1.1\r\n" HOST "\r\n");
    feed(&rig, &rig.server, OK "Content-Length: 9\r\n\r\n");
    expect(&rig.server.out, GET);
    feed(&rig, &rig.server, "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n");
    expect(&rig.server.out, "");
    expect(&rig.decided, "HEAD /;GET /;DELETE /;");
    assert_non_null(strstr(rig.client.out.data, "Length: 9\r\n\r\nHTTP/1.1 403"));
}

static void a_body_follows_its_100_continue(void **state)
{
    RIG("other.example.com");
    feed(&rig, &rig.client, POST "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n");
    expect(&rig.server.out, POST "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n");
    feed(&rig, &rig.server, "HTTP/1.1 100 Continue\r\n\r\n");
    expect(&rig.client.out, "HTTP/1.1 100 Continue\r\n\r\n");
    feed(&rig, &rig.client, "2;a\r\nhi\r\n0\r\nSum: 1\r\nX-HTTP-Method: DELETE\r\n\r\n");
    expect(&rig.server.out, "2\r\nhi\r\n0\r\nSum: 1\r\n\r\n");
    feed(&rig, &rig.server, "HTTP/1.1 204 No Content\r\n\r\n");
    assert_int_equal(rig.exchange.state, EXCHANGE_IDLE);
}

static void a_body_that_may_go_unread_ends_the_connection(void **state)
{
    RIG("other.example.com");
    feed(&rig, &rig.client,
         "GET / HTTP/1.1\r\n" HOST "Connection: keep-alive\r\nContent-Length: 1\r\n\r\nx");
    expect(&rig.server.out,
           "GET / HTTP/1.1\r\n" HOST "Content-Length: 1\r\nConnection: close\r\n\r\nx");
}

static void a_declined_upgrade_opens_no_tunnel(void **state)
{
    RIG("other.example.com");
    feed(&rig, &rig.client, "GET / HTTP/1.1\r\n" HOST UPGRADE "DELETE / HTTP/1.1\r\n" HOST "\r\n");
    feed(&rig, &rig.server, OK "Content-Length: 0\r\n\r\n");
    expect(&rig.server.out, "GET / HTTP/1.1\r\n" HOST UPGRADE);
    expect(&rig.decided, "GET /;DELETE /;");
}

static void websocket_messages_are_masked_across_fragments(void **state)
{
    static const char frames[] = "\x01\x05real/\x89\x15" VALUE "\x80\x10value+0123456789";
    RIG("api.example.com");
    feed(&rig, &rig.client, "GET / HTTP/1.1\r\n" HOST UPGRADE);
    feed(&rig, &rig.server, SWITCHED);
    expect(&rig.client.out, SWITCHED);
    feed_bytes(&rig, &rig.server, frames, sizeof frames - 1, 1);
    expect(&rig.client.out, "\x89\x15" MASKED "\x81\x15" MASKED);
    feed(&rig, &rig.server, "\x81\x04real");
    expect(&rig.client.out, "\x81\x04real");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_have_one_spelling),
        cmocka_unit_test(the_server_gets_what_was_allowed),
        cmocka_unit_test(ambiguous_requests_never_reach_the_server),
        cmocka_unit_test(an_endless_head_is_refused),
        cmocka_unit_test(secrets_go_into_headers_alone),
        cmocka_unit_test(secrets_stay_off_open_networks),
        cmocka_unit_test(basic_credentials_are_swapped_both_ways),
        cmocka_unit_test(echoes_are_masked_wherever_they_are_cut),
        cmocka_unit_test(escaped_echoes_are_masked),
        cmocka_unit_test(events_pass_at_once_and_chunks_hide_nothing),
        cmocka_unit_test(what_is_held_back_says_nothing_of_the_value),
        cmocka_unit_test(responses_that_cannot_be_masked_are_refused),
        cmocka_unit_test(pipelined_requests_take_turns),
        cmocka_unit_test(a_body_follows_its_100_continue),
        cmocka_unit_test(a_body_that_may_go_unread_ends_the_connection),
        cmocka_unit_test(a_declined_upgrade_opens_no_tunnel),
        cmocka_unit_test(websocket_messages_are_masked_across_fragments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
