#include "tests/unit/unit.h"

#include "policies/settings.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/helpers/dns/dns_message.h"
#include "supervisor/net/connect/proxy.h"
#include "supervisor/net/dns/dns_server.h"
#include "supervisor/net/dns/synthetic_ip.h"

#include <arpa/nameser.h>
#include <resolv.h>

static struct ip_address parsed(const char *text)
{
    struct ip_address address;
    assert_true(ip_address_parse(text, &address));
    return address;
}

static void inward_addresses_are_known_in_every_spelling(void **state)
{
    static const char *const internal[] = {
        "0.0.0.0",
        "0.1.2.3",
        "10.255.255.255",
        "100.64.0.0",
        "100.127.255.255",
        "127.9.9.9",
        "169.254.1.1",
        "172.16.0.0",
        "172.31.255.255",
        "192.0.0.8",
        "192.168.1.1",
        "198.19.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::10.0.0.1",
        "::ffff:10.0.0.1",
        "::ffff:0:10.0.0.1",
        "64:ff9b::10.0.0.1",
        "64:ff9b::127.0.0.1",
        "64:ff9b:1::1",
        "2002:a00:1::",
        "2002:7f00:1::1",
        "2001:0:1::1",
        "fc00::1",
        "fd00:1::254",
        "fe80::1",
        "fec0::1",
        "ff02::1",
    };
    static const char *const outward[] = {
        "9.255.255.255",   "11.0.0.0",           "100.63.255.255",       "100.128.0.0",
        "172.15.255.255",  "172.32.0.0",         "192.169.0.0",          "203.0.113.5",
        "223.255.255.255", "::ffff:203.0.113.5", "64:ff9b::203.0.113.5", "2002:cb00:7105::1",
        "[2001:db8::1]",
    };
    for (size_t i = 0; i < COUNT_OF(internal); i++) {
        struct ip_address address = parsed(internal[i]);
        if (ip_address_is_public(&address))
            fail_msg("%s counts as public", internal[i]);
    }
    for (size_t i = 0; i < COUNT_OF(outward); i++) {
        struct ip_address address = parsed(outward[i]);
        if (!ip_address_is_public(&address))
            fail_msg("%s counts as inward", outward[i]);
    }
}

static void only_host_names_are_names(void **state)
{
    static const char *const bad[] = {
        "",
        ".",
        "a..b",
        ".a",
        "a..",
        "a b",
        "a:1",
        "a/b",
        "*.a",
        "a\n",
        "2130706433",
        "0x7f.1",
        "10.0.0.1",
        "10.0.0.1.",
        "a234567890123456789012345678901234567890123456789012345678901234",
    };
    struct host_name name;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(host_name_clean(bad[i], &name));
    assert_true(host_name_clean("_API-1.Example.COM.", &name));
    assert_string_equal(name.text, "_api-1.example.com");
}

static void the_name_table_is_bounded_and_keeps_what_is_used(void **state)
{
    struct synthetic_ips *names = synthetic_ips_new();
    struct ip_address kept = synthetic_ip_assign(names, "kept.example", AF_INET6);
    struct ip_address idle = synthetic_ip_assign(names, "idle.example", AF_INET);
    struct host_name name;
    for (int i = 0; i < MAX_NAMES; i++) {
        AUTO_FREE char *text = string_format("n%d.example", i);
        struct ip_address address = synthetic_ip_assign(names, text, AF_INET);
        assert_true(ip_address_is_public(&address) && synthetic_ip_find(names, &address, &name));
        assert_string_equal(name.text, text);
        assert_true(synthetic_ip_find(names, &kept, &name));
    }
    assert_string_equal(name.text, "kept.example");
    assert_true(ip_address_is_public(&kept));
    assert_false(synthetic_ip_find(names, &idle, &name) && text_equal(name.text, "idle.example"));
    synthetic_ips_free(names);
}

struct exchange {
    uint8_t reply[DNS_MAX_REPLY];
    int code;
    int answers;
    ns_rr answer;
};

static struct ip_address address_of(const char *name, int family, void *names)
{
    struct host_setting line = { "fixed.localhost", "127.0.0.1" };
    struct settings settings = { .hosts = &line, .host_count = 1 };
    return dns_address_of(names, &settings, name, family);
}

static bool name_of(const struct ip_address *address, struct host_name *name, void *names)
{
    return synthetic_ip_find(names, address, name);
}

static void ask(struct synthetic_ips *names, const char *name, int type, struct exchange *exchange)
{
    struct dns_source source = { address_of, name_of, names };
    uint8_t query[NS_PACKETSZ];
    int size = res_mkquery(ns_o_query, name, ns_c_in, type, NULL, 0, NULL, query, sizeof(query));
    size_t reply_size = dns_answer(&source, query, size, exchange->reply);
    ns_msg message;
    assert_int_equal(ns_initparse(exchange->reply, reply_size, &message), 0);
    assert_memory_equal(query + NS_HFIXEDSZ, exchange->reply + NS_HFIXEDSZ, size - NS_HFIXEDSZ);
    exchange->code = ns_msg_getflag(message, ns_f_rcode);
    exchange->answers = ns_msg_count(message, ns_s_an);
    if (exchange->answers)
        assert_int_equal(ns_parserr(&message, ns_s_an, 0, &exchange->answer), 0);
}

static void queries_are_answered_from_the_table(void **state)
{
    struct synthetic_ips *names = synthetic_ips_new();
    struct exchange got;
    struct host_name name;
    ask(names, "WWW.Example.com", ns_t_a, &got);
    const uint8_t *ip = ns_rr_rdata(got.answer);
    struct ip_address address = ip_address_v4(ns_get32(ip), 0);
    assert_true(synthetic_ip_find(names, &address, &name));
    assert_string_equal(name.text, "www.example.com");

    AUTO_FREE char *reversed =
        string_format("%u.%u.%u.%u.in-addr.arpa", ip[3], ip[2], ip[1], ip[0]);
    ask(names, reversed, ns_t_ptr, &got);
    assert_memory_equal(ns_rr_rdata(got.answer), "\3www\7example\3com", 17);

    ask(names, "app.localhost", ns_t_a, &got);
    assert_int_equal(ns_get32(ns_rr_rdata(got.answer)), INADDR_LOOPBACK);
    ask(names, "fixed.localhost", ns_t_a, &got);
    assert_int_not_equal(ns_get32(ns_rr_rdata(got.answer)), INADDR_LOOPBACK);
    ask(names, "example.com", ns_t_txt, &got);
    assert_true(got.code == ns_r_noerror && got.answers == 0);
    ask(names, "example.com", ns_t_mx, &got);
    assert_int_equal(got.code, ns_r_refused);
    ask(names, "a\\.b.example.com", ns_t_a, &got);
    assert_int_equal(got.code, ns_r_nxdomain);
    synthetic_ips_free(names);
}

static const struct proxy *choose(struct proxies *proxies, const char *secure, const char *none,
                                  const char *host, uint16_t port)
{
    proxies_release(proxies);
    clearenv();
    setenv("HTTPS_PROXY", secure, 1);
    setenv("no_proxy", none, 1);
    proxies_read(proxies, getenv);
    return proxies_choose(proxies, host, port);
}

static void proxy_variables_read_as_other_tools_read_them(void **state)
{
    struct proxies all = { 0 };
    const struct proxy *proxy = choose(&all, "http://me:p%40ss@proxy.example:3128/", "", "a", 443);
    assert_string_equal(proxy->host, "proxy.example");
    assert_int_equal(proxy->port, 3128);
    assert_string_equal(proxy->headers, "Proxy-Authorization: Basic bWU6cEBzcw==\r\n");
    assert_string_equal(choose(&all, "[::1]:8", "", "a", 22)->host, "::1");
    assert_null(choose(&all, "p:1", "", "a", 80));
    assert_non_null(choose(&all, "socks5://p:1", "", "a", 443)->fault);

    const char *list = "Example.com, .corp,*.lan ,203.0.113.0/25,only.test:8443,2001:db8::/32";
    static const char *const direct[] = { "example.com", "a.example.com", "x.corp",
                                          "y.lan",       "203.0.113.127", "2001:db8::5" };
    static const char *const proxied[] = { "notexample.com", "203.0.113.128", "only.test" };
    for (size_t i = 0; i < COUNT_OF(direct); i++)
        assert_null(choose(&all, "p:1", list, direct[i], 443));
    for (size_t i = 0; i < COUNT_OF(proxied); i++)
        assert_non_null(choose(&all, "p:1", list, proxied[i], 443));
    assert_null(choose(&all, "p:1", list, "only.test", 8443));
    assert_null(choose(&all, "p:1", "*", "a", 443));
    proxies_release(&all);
}

static void all_proxy_stands_in_for_a_variable_that_is_unset(void **state)
{
    struct proxies all;
    clearenv();
    setenv("ALL_PROXY", "http://all:1", 1);
    setenv("http_proxy", "plain:1", 1);
    setenv("NO_PROXY", "direct", 1);
    proxies_read(&all, getenv);
    assert_non_null(proxies_choose(&all, "a", 443));
    assert_string_equal(proxies_choose(&all, "a", 443)->host, "all");
    assert_string_equal(proxies_choose(&all, "a", 80)->host, "plain");
    assert_null(proxies_choose(&all, "direct", 443));
    proxies_release(&all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inward_addresses_are_known_in_every_spelling),
        cmocka_unit_test(only_host_names_are_names),
        cmocka_unit_test(the_name_table_is_bounded_and_keeps_what_is_used),
        cmocka_unit_test(queries_are_answered_from_the_table),
        cmocka_unit_test(proxy_variables_read_as_other_tools_read_them),
        cmocka_unit_test(all_proxy_stands_in_for_a_variable_that_is_unset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
