#include "tests/unit/unit.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/helpers/relay/host_check.h"

#include <openssl/ssl.h>

#define GOOD "GET / HTTP/1.1\r\nHost: good.example\r\n"

static enum host_check_result feed_in_pieces(const char *host, const char *proxy, const char *bytes,
                                             size_t size, size_t piece, struct buffer *out)
{
    struct ip_address asked = ip_address_v4(0x1d400102, 80);
    struct host_check *check = host_check_new(host, &asked);
    if (proxy)
        host_check_use_proxy(check, proxy);
    enum host_check_result result = HOST_CHECK_WATCHING;
    for (size_t at = 0; at < size; at += piece)
        result = host_check_feed(check, bytes + at, size - at < piece ? size - at : piece, out);
    assert_int_equal(host_check_reason(check) != NULL, result == HOST_CHECK_REFUSED);
    host_check_free(check);
    return result;
}

/* Whole, and a byte at a time. What passes is unchanged, and the other name never does. */
static void expect(const char *host, const char *bytes, size_t size, bool approvals)
{
    size_t pieces[] = { 1, 7, size };
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        AUTO_BUFFER struct buffer out = { 0 };
        if ((feed_in_pieces(host, NULL, bytes, size, pieces[i], &out) != HOST_CHECK_REFUSED) !=
            approvals)
            fail_msg("%s in pieces of %zu: %s", approvals ? "refused" : "passed", pieces[i], bytes);
        assert_true(approvals ? out.length == size : out.length < size);
        assert_memory_equal(buffer_text(&out), bytes, out.length);
        assert_true(approvals || !strcasestr(buffer_text(&out), "host: evil"));
    }
}

static void honest_http_and_other_protocols_pass_at_once(void **state)
{
    static const char *const texts[] = {
        GOOD "\r\n",
        "\r\nQUERY /x HTTP/1.1\nhOsT:  GOOD.example.:8080 \n\n",
        "GET http://good.example/ HTTP/1.0\r\n\r\n",
        "OPTIONS * HTTP/1.1\r\nHost: 29.64.1.2\r\n\r\n",
        GOOD "Content-Length: 30\r\n\r\nGET / HTTP/1.1\r\nHost: evil\r\n\r\n" GOOD "\r\n",
        GOOD "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nA: b\r\n\r\n" GOOD "\r\n",
        GOOD "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x82",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "SSH-2.0-OpenSSH_9.2\r\n",
        "PING",
        "GET key\r\n",
        "*1\r\n$4\r\nPING\r\n",
        "\x16\x03\x01\x01\x01\x07",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect("good.example", texts[i], strlen(texts[i]), true);
}

static void another_or_an_unclear_http_host_is_refused(void **state)
{
    static const char *const texts[] = {
        "GET / HTTP/1.1\r\nHost: evil.example\r\n\r\n",
        " \r\nget / HTTP/1.1\nhost: evil.example\n\n",
        "GET / HTTP/1.1\r\nHost: good.example.evil.example\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: good.example:80@evil.example\r\n\r\n",
        "GET http://evil.example/ HTTP/1.1\r\nHost: good.example\r\n\r\n",
        "CONNECT evil.example:443 HTTP/1.1\r\n\r\n",
        "GET\t/\tHTTP/1.1\r\nHost: evil.example\r\n\r\n",
        GOOD "Host: evil.example\r\n\r\n",
        GOOD "Host : evil.example\r\n\r\n",
        GOOD "A: b\r\n Host: evil.example\r\n\r\n",
        GOOD "A: b\rHost: evil.example\r\n\r\n",
        GOOD "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        GOOD "\r\nGET / HTTP/1.1\r\nHost: evil.example\r\n\r\n",
        GOOD "\r\n\x01GET / HTTP/1.1\r\nHost: evil.example\r\n\r\n",
        GOOD
        "Connection: upgrade\r\nUpgrade: x\r\n\r\nGET / HTTP/1.1\r\nHost: evil.example\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect("good.example", texts[i], strlen(texts[i]), false);

    AUTO_FREE char *endless = string_format(GOOD "A: %0100000d", 0);
    expect("good.example", endless, strlen(endless), false);
}

static void localhost_has_several_spellings_and_an_address_any_name(void **state)
{
    const char *numeric = "GET / HTTP/1.1\r\nHost: [::1]:3000\r\n\r\n";
    expect("localhost", numeric, strlen(numeric), true);
    expect("good.example", numeric, strlen(numeric), false);
    expect("localhost", GOOD "\r\n", strlen(GOOD "\r\n"), false);
    expect("203.0.113.5", GOOD "\r\n", strlen(GOOD "\r\n"), true);
}

/* OpenSSL's own hello, cut into records of that size. */
static void add_hello(struct buffer *out, const char *name, size_t record_size)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_tlsext_host_name(client, name);
    SSL_connect(client);
    char *bytes;
    size_t size = BIO_get_mem_data(SSL_get_wbio(client), &bytes);
    for (size_t at = SSL3_RT_HEADER_LENGTH; at < size; at += record_size) {
        size_t length = size - at < record_size ? size - at : record_size;
        buffer_add(out, (char[]){ 22, 3, 1, length >> 8, length }, SSL3_RT_HEADER_LENGTH);
        buffer_add(out, bytes + at, length);
    }
    SSL_free(client);
    SSL_CTX_free(context);
}

static void the_tls_name_is_found_however_the_hello_is_cut(void **state)
{
    static const char *const names[] = { "Good.Example", NULL, "evil.example" };
    static const size_t record_sizes[] = { 1, 50, 16384 };
    static const char padding[] = { 22, 3, 1, 0, 0, 21, 3, 1, 0, 2, 1, 90 };
    for (size_t i = 0; i < COUNT_OF(names) * COUNT_OF(record_sizes) * 2; i++) {
        AUTO_BUFFER struct buffer hello = { 0 };
        buffer_add(&hello, padding, i < 9 ? 0 : sizeof(padding));
        add_hello(&hello, names[i % 3], record_sizes[i / 3 % 3]);
        expect("good.example", hello.data, hello.length, i % 3 != 2);
    }
}

static void a_proxy_gets_whole_urls_and_nothing_else(void **state)
{
    const char *two = GOOD "Content-Length: 2\r\n\r\nhi" GOOD "\r\n";
    AUTO_BUFFER struct buffer out = { 0 };
    feed_in_pieces("good.example", "P: q\r\n", two, strlen(two), 3, &out);
    assert_string_equal(out.data, "GET http://good.example/ HTTP/1.1\r\nP: q\r\n"
                                  "Host: good.example\r\nContent-Length: 2\r\n\r\nhi"
                                  "GET http://good.example/ HTTP/1.1\r\nP: q\r\n"
                                  "Host: good.example\r\n\r\n");
    static const char *const refused[] = {
        "SSH-2.0-x\r\n",
        "CONNECT good.example:22 HTTP/1.1\r\n\r\n",
        "GET http://good.example:81/ HTTP/1.1\r\n\r\n",
        "GET @evil.example/ HTTP/1.1\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        buffer_release(&out);
        assert_int_equal(
            feed_in_pieces("good.example", "", refused[i], strlen(refused[i]), 1, &out),
            HOST_CHECK_REFUSED);
        assert_int_equal(out.length, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(honest_http_and_other_protocols_pass_at_once),
        cmocka_unit_test(another_or_an_unclear_http_host_is_refused),
        cmocka_unit_test(localhost_has_several_spellings_and_an_address_any_name),
        cmocka_unit_test(the_tls_name_is_found_however_the_hello_is_cut),
        cmocka_unit_test(a_proxy_gets_whole_urls_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
