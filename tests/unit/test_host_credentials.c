/* Which request gets which credential from the user's files, and what its response hides. */
#include "tests/unit/unit.h"

#include "supervisor/helpers/http/host_credentials.h"

#include <string.h>

#define AUTO_CREDENTIALS AUTO(host_credentials_release)
#define AUTO_MASK AUTO(mask_release)

static void add(struct host_credentials *credentials, const char *path, const char *text)
{
    AUTO_BUFFER struct buffer content = { 0 };
    buffer_add_text(&content, text);
    host_credentials_add(credentials, credentials->count, path, &content);
}

static void covers_its_own_host_and_port_alone(void **state)
{
    struct credential_host url = { CREDENTIAL_URL_PASSWORD, "example.com", .port = 443 };
    struct credential_host netrc = { CREDENTIAL_NETRC_PASSWORD, "example.com", .port = 0 };
    struct credential_host gh = { CREDENTIAL_GH_TOKEN, "example.com", .port = 443 };
    assert_true(credential_host_covers(&url, "example.com", 443));
    assert_false(credential_host_covers(&url, "example.com", 8443));
    assert_false(credential_host_covers(&url, "api.example.com", 443));
    assert_true(credential_host_covers(&netrc, "example.com", 8443));
    assert_false(credential_host_covers(&netrc, "example.com", 993));
    assert_true(credential_host_covers(&gh, "api.example.com", 443));
    assert_false(credential_host_covers(&gh, "pages.example.com", 443));
    assert_false(credential_host_covers(&gh, "api.example.com.test", 443));
}

static void a_request_gets_one_entry(void **state)
{
    AUTO_CREDENTIALS struct host_credentials all = { 0 };
    add(&all, "/planted", "https://a-guess-at-the-value@example.com\n");
    add(&all, "/real", "machine example.com password the-real-value\n");
    AUTO_BUFFER struct buffer pair = { 0 }, header = { 0 }, real = { 0 };
    AUTO_MASK struct mask mask = { 0 };
    buffer_add_format(&pair, "%s:%s", all.items[0].placeholder, all.items[1].placeholder);
    buffer_add_text(&header, "Basic ");
    base64_add(&header, pair.data, pair.length);
    assert_ptr_equal(
        host_credentials_substitute(&all, "example.com", 443, header.data, &real, &mask),
        all.items);
    assert_true(string_list_contains(&mask.hidden, "a-guess-at-the-value"));
    assert_false(string_list_contains(&mask.hidden, "the-real-value"));
}

static void the_workspaces_is_not_used_beside_a_secret(void **state)
{
    AUTO_CREDENTIALS struct host_credentials all = { 0 };
    add(&all, "/f", "//example.com/:_authToken=a-guess-at-the-value\n");
    AUTO_BUFFER struct buffer real = { 0 };
    AUTO_MASK struct mask mask = { 0 };
    mask_add(&mask, "a secret", "masked");
    const char *header = all.items[0].placeholder;
    all.items[0].in_workspace = true;
    assert_null(host_credentials_substitute(&all, "example.com", 443, header, &real, &mask));
    all.items[0].in_workspace = false;
    assert_non_null(host_credentials_substitute(&all, "example.com", 443, header, &real, &mask));
}

static void no_value_can_end_a_header(void **state)
{
    AUTO_CREDENTIALS struct host_credentials all = { 0 };
    add(&all, "/f", "https://dev:a%0d%0aHost%3a%20b@example.com\n");
    assert_int_equal(all.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(covers_its_own_host_and_port_alone),
        cmocka_unit_test(a_request_gets_one_entry),
        cmocka_unit_test(the_workspaces_is_not_used_beside_a_secret),
        cmocka_unit_test(no_value_can_end_a_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
