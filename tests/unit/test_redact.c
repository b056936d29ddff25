#include "audit/store/entry.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "tests/unit/testdb.h"
#include "tests/unit/unit.h"

#include <string.h>

static char *as_argv(const char *line)
{
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_STRINGS struct string_list redacted = { 0 };
    entry_unquote(line, &argv);
    redact_words(&argv, &redacted);
    return shell_join(&redacted);
}

/* Each is tried as an argv, as a script, and as the script of a shell that is itself quoted. */
static void secrets_go_and_the_rest_stays(void **state)
{
    const char *lines[] = {
        "tool --token S3CR3T KEEP",
        "tool --token=S3CR3T KEEP",
        "tool --db-password 'a S3CR3T' KEEP",
        "tool --password='a S3CR3T' KEEP",
        "tool --password \"a \\\" S3CR3T\" KEEP",
        "tool -password S3CR3T KEEP",
        "tool --API-KEY S3CR3T KEEP",
        "tool --auth me:S3CR3T KEEP",
        "env GH_TOKEN=S3CR3T KEEP",
        "env PGPASSWORD=S3CR3T KEEP",
        "env STRIPE_KEY=S3CR3T KEEP",
        "sh -c 'declare -x ANY=\"a S3CR3T\"; KEEP'",
        "docker run -e DB_PASS=S3CR3T KEEP",
        "docker login -u me -p S3CR3T KEEP",
        "curl -H 'Authorization: Bearer S3CR3T' KEEP",
        "curl -H 'authorization: token S3CR3T' KEEP",
        "curl -H 'Authorization:S3CR3T' KEEP",
        "curl -H \"X-Api-Key: S3CR3T\" KEEP",
        "curl -H 'PRIVATE-TOKEN: S3CR3T' KEEP",
        "curl -H 'Cookie: a=1; session=S3CR3T' KEEP",
        "curl -u me:S3CR3T KEEP",
        "curl -su me:S3CR3T KEEP",
        "/usr/bin/curl --user=me:S3CR3T KEEP",
        "curl -d '{\"password\": \"a S3CR3T\", \"b\": \"KEEP\"}'",
        "curl -d \"{\\\"token\\\":\\\"S3CR3T\\\"}\" KEEP",
        "curl -d 'token=S3CR3T&b=KEEP'",
        "curl 'https://example.com/?a=1&access_token=S3CR3T&b=KEEP'",
        "curl 'https://example.com/?key=S3CR3T' KEEP",
        "git clone https://me:S3CR3T@example.com/KEEP",
        "git clone https://me:p@S3CR3T@example.com/KEEP",
        "git clone https://S3CR3T0123456789ab@example.com/KEEP",
        "git -c 'http.extraHeader=Authorization: Basic S3CR3T' KEEP",
        "psql 'host=h password=S3CR3T dbname=KEEP'",
        "redis-cli -u redis://:S3CR3T@KEEP",
        "mysql -uroot -pS3CR3T KEEP",
        "sshpass -p S3CR3T ssh -p KEEP",
        "aws configure set aws_secret_access_key S3CR3T KEEP",
        "npm config set //example.com/:_authToken S3CR3T KEEP",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        AUTO_BUFFER struct buffer shell = { 0 };
        buffer_add_text(&shell, "eval ");
        shell_quote(&shell, lines[i]);
        char *forms[] = { as_argv(lines[i]), redact_text(lines[i]), redact_text(shell.data) };
        for (size_t form = 0; form < COUNT_OF(forms); form++) {
            if (strstr(forms[form], "S3CR3T") || !strstr(forms[form], "KEEP"))
                fail_msg("form %zu of %s gives %s", form, lines[i], forms[form]);
            free(forms[form]);
        }
    }
}

static void ordinary_commands_are_left_alone(void **state)
{
    const char *lines[] = {
        "git commit -m 'auth: fix the token: it expired'",
        "mkdir -p a/b",
        "ssh -p 22 git@example.com",
        "git clone ssh://git@example.com/a",
        "mysql -p database",
        "sort --key=2 -u a:b",
        "docker login --password-stdin example.com",
        "psql --no-password database",
        "tool --token-file path --max-tokens 5",
        "env PWD=/w COMPAT=1 bypass=1 make",
        "grep -r password src",
        "cat task-list-of-a-rather-long-name sk-short",
        "sh -c 'curl --token \"$(cat f)\" -H \"Authorization: Bearer $T\" x'",
        "python -c 'token == 1'",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        testdb_expect(as_argv(lines[i]), lines[i]);
    testdb_expect(as_argv("sh -c 'TOKEN=x make deploy'"), "sh -c 'TOKEN=REDACTED make deploy'");
    testdb_expect(as_argv("env 'TOKEN=x y' make"), "env TOKEN=REDACTED make");
}

static void well_known_keys_keep_only_their_start(void **state)
{
    const char *starts[] = { "ghp_", "sk-", "AKIA", "eyJ", "xoxb-" };
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        AUTO_FREE char *line = string_format("echo x=%s%040d y", starts[i], 7);
        AUTO_FREE char *expected = string_format("echo x=%sREDACTED y", starts[i]);
        testdb_expect(as_argv(line), expected);
    }
}

static void a_private_key_loses_its_body(void **state)
{
    const char *label = "RSA PRIVATE KEY-----";
    AUTO_FREE char *key = string_format("-----BEGIN %s\nS3CR3T\n-----END %s", label, label);
    AUTO_FREE char *expected = string_format("-----BEGIN %sREDACTED-----END %s", label, label);
    testdb_expect(redact_text(key), expected);
}

static void env_lines_lose_their_values(void **state)
{
    testdb_expect(redact_policy("env A=1 B=2\r\n\tENV \"C=x y\" # base\nenv D\nallow read /a=b"),
                  "env A=REDACTED\n\tENV \"C=REDACTED\nenv D\nallow read /a=b");
    testdb_expect(redact_policy("optional  env A=x$B"), "optional  env A=REDACTED");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_go_and_the_rest_stays),
        cmocka_unit_test(ordinary_commands_are_left_alone),
        cmocka_unit_test(well_known_keys_keep_only_their_start),
        cmocka_unit_test(a_private_key_loses_its_body),
        cmocka_unit_test(env_lines_lose_their_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
