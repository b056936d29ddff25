/* What is masked in a file, and that it comes back. */
#include "tests/unit/unit.h"

#include "policies/content/masked.h"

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
            assert_string_equal(masked.data + before + strlen(MASKED_PREFIX "0123456789ab"),
                                strrchr(first, '#') + 1);
        }
        if (masked_make("/f", &masked, &again))
            fail_msg("%s is masked again", masked.data);
        assert_true(masked_restore("/f", &real, &masked, &restored));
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
    assert_false(masked_restore("/f", &real, &edited, &restored));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_the_credential_alone_and_restores_it),
        cmocka_unit_test(no_value_returns_to_where_it_would_be_shown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
