/* What is masked in a file, and that it comes back. */
#include "tests/unit/unit.h"

#include "policies/content/masked.h"
#include "policies/redact/placeholder.h"

#include <string.h>

/* In each text the credential is what stands between the two # signs, which are taken out. */
static const char *const texts[] = {
    "export API_TOKEN=#a;b&c#\n",
    "export API_TOKEN=#abc#; ls\n",
    "\357\273\277DB_PASSWORD_PROD=#two#\r\nPORT=80\r\n",
    "[pypi]\npassword\t= #two words#\n",
    "prod:\n  secret_key_base: #abc#\n  host: db\n",
    "private_key: |\n  #one\n  two#\nnext: 1\n",
    "machine example.com login dev password #abc#\n",
    "machine\texample.com\tpassword\n\t#$(a';#\n",
    "default login dev password \"#a \\\" b#\"\n",
    "machine example.com password #yes#\n",
    "machine example.com login #0123456789abcdef#\n",
    "set -gx API_TOKEN #abc#\n",
    "<password>#abc#</password>\n",
    "gpr.key=#abc#\n",
    "TOKEN=#${A}literal#\n",
    "TOKEN=\"#${TOKEN:-0123456789}#\"\n",
    "-----BEGIN PGP PRIVATE KEY BLOCK-----#\nabc\n#-----END PGP PRIVATE KEY BLOCK-----\n",
    "#0123456789abcdef0123456789abcdef#\n",
    "always-auth=true\n_authToken=${NPM_TOKEN}\n",
    "export SSH_KEY=~/.ssh/id TOKEN_FILE=x\nTOKEN_URL=https://example.com\n",
    "f() {\n  local token=\"$1\"\n  API_KEY=$(pass show a)\n}\n",
    "password: <%= ENV['P'] %>\nsecrets:\n  - a\n",
    "{\"auth\": {\"type\": 1}, \"token\": [\n]}\n",
    "declare -x EDITOR=\"vi\"\n",
};

static void masks_the_credential_alone_and_restores_it(void **state)
{
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        AUTO_BUFFER struct buffer real = { 0 }, masked = { 0 }, restored = { 0 }, again = { 0 };
        for (const char *at = texts[i]; *at; at++)
            buffer_add(&real, at, *at != '#');
        const char *first = strchr(texts[i], '#');
        if (masked_make("/f", &real, &masked) != (first != NULL))
            fail_msg("%s became %s", texts[i], masked.data);
        if (first) {
            size_t before = (size_t)(first - texts[i]);
            assert_memory_equal(masked.data, texts[i], before);
            assert_string_equal(masked.data + before + placeholder_length(masked.data + before),
                                strrchr(first, '#') + 1);
        }
        if (masked_make("/f", &masked, &again))
            fail_msg("%s is masked again", masked.data);
        assert_true(masked_restore("/f", &(struct masked_version){ .content = real }, 1, &masked,
                                   &restored));
        assert_string_equal(restored.data, real.data);
    }
}

/* Short placeholders would collide by chance among so many. */
static void the_masked_copy_keeps_the_size(void **state)
{
    for (int length = 8; length < 40; length++) {
        AUTO_BUFFER struct buffer real = { 0 }, masked = { 0 }, restored = { 0 };
        for (int i = 0; i < 100; i++)
            buffer_add_format(&real, "A%d_TOKEN=v%0*d\n", i, length - 1, i);
        assert_int_equal(masked_make("/f", &real, &masked), 100);
        assert_int_equal(masked.length, real.length);
        assert_null(strstr(masked.data, "=v"));
        assert_true(masked_restore("/f", &(struct masked_version){ .content = real }, 1, &masked,
                                   &restored));
        assert_string_equal(restored.data, real.data);
    }
}

/* The line is unchanged, but without the one before it the value would be shown. */
static void no_value_returns_to_where_it_would_be_shown(void **state)
{
    AUTO_BUFFER struct buffer real = { 0 }, masked = { 0 }, edited = { 0 }, restored = { 0 };
    buffer_add_text(&real, "password: |\n  abc\n");
    masked_make("/f", &real, &masked);
    buffer_add_text(&edited, strchr(masked.data, '\n'));
    assert_false(
        masked_restore("/f", &(struct masked_version){ .content = real }, 1, &edited, &restored));
}

static const struct {
    const char *text;
    const char *hosts; /* of each credential */
} bindings[] = {
    { "\357\273\277//A.example.com/x/:_authToken = abc\r\n", "a.example.com:443 " },
    { "//example.com:8443/:_password=YWJj\n_authToken=abc\n", "example.com:8443 - " },
    { "; //example.com/:_authToken=abc\n# https://a:b@example.com\n", "- - " },
    { "index-url = http://a:b@[::1]:81/simple\n", "::1:81 " },
    { "https://first.last%40example.com:b@example.com%3a444\n",
      "example.com:444 example.com:444 " },
    { "URL=postgres://a:b@example.com/\nhttps://a:b@*.example.com/\n", "- - " },
    { "[http \"https://example.com/a\"]\n\textraHeader = Authorization: Bearer abc\n"
      "[http]\n\textraHeader = Authorization: Bearer abc\n",
      "example.com:443 - " },
    { "a.example.com:\n  users:\n    dev:\n      oauth_token: abc\n"
      "b.example.com:\r\n  oauth_token: abc\r\n",
      "a.example.com:443 b.example.com:443 " },
    { "# work\nmachine a.example.com login machine password abc\n"
      "machine b.example.com\n# machine c.example.com\npassword abc\ndefault password abc\n",
      "a.example.com:0 b.example.com:0 - " },
};

static void finds_the_host_of_each_credential(void **state)
{
    for (size_t i = 0; i < sizeof bindings / sizeof *bindings; i++) {
        AUTO_BUFFER struct buffer real = { 0 }, hosts = { 0 };
        buffer_add_text(&real, bindings[i].text);
        struct masked_credential *found;
        size_t count = masked_list("/f", &real, &found);
        for (size_t k = 0; k < count; k++)
            buffer_add_format(&hosts, found[k].host.name ? "%s:%d " : "- ", found[k].host.name,
                              found[k].host.port);
        masked_list_free(found, count);
        assert_string_equal(buffer_text(&hosts), bindings[i].hosts);
    }
}

/* In each, the first line is replaced and the credential's own line is unchanged. */
static void no_value_returns_under_another_host(void **state)
{
    static const char *const edits[][2] = {
        { "machine a.example.com\npassword abc\n", "machine b.example.com" },
        { "default\npassword abc\n", "machine b.example.com" },
        { "a.example.com:\n  oauth_token: abc\n", "a.example.com:8443:" },
        { "[http]\nextraheader = Authorization: Bearer abc\n", "[http \"https://example.com\"]" },
    };
    for (size_t i = 0; i < sizeof edits / sizeof *edits; i++) {
        AUTO_BUFFER struct buffer real = { 0 }, masked = { 0 }, edited = { 0 }, restored = { 0 };
        buffer_add_text(&real, edits[i][0]);
        assert_int_equal(masked_make("/f", &real, &masked), 1);
        buffer_add_format(&edited, "%s%s", edits[i][1], strchr(masked.data, '\n'));
        assert_false(masked_restore("/f", &(struct masked_version){ .content = real }, 1, &edited,
                                    &restored));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_the_credential_alone_and_restores_it),
        cmocka_unit_test(the_masked_copy_keeps_the_size),
        cmocka_unit_test(no_value_returns_to_where_it_would_be_shown),
        cmocka_unit_test(finds_the_host_of_each_credential),
        cmocka_unit_test(no_value_returns_under_another_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
