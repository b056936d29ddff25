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
        "curl -b S3CR3T KEEP",
        "curl -sb 'a=1; b=S3CR3T' KEEP",
        "curl -ba=S3CR3T KEEP",
        "curl -o secret -u me:S3CR3T KEEP",
        "curl -u me:'a S3CR3T' KEEP",
        "gh secret set KEEP --body S3CR3T",
        "gh secret set KEEP -b 'a S3CR3T'",
        "gh secret set KEEP --body=S3CR3T",
        "aws secretsmanager create-secret --secret-string S3CR3T KEEP",
        "kubectl create secret generic a --from-literal=KEEP=S3CR3T",
        "kubectl create secret generic a --from-literal KEEP=S3CR3T",
        "kubectl create secret generic a --from-literal=k='a S3CR3T' KEEP",
        "kubectl create secret generic a --from-literal='k=a S3CR3T' KEEP",
        "psql -c \"ALTER USER me PASSWORD 'a S3CR3T' KEEP\"",
        "psql -c \"create role me login password 'it''s S3CR3T'; KEEP\"",
        "psql -c 'CREATE USER me WITH PASSWORD '\\''S3CR3T'\\'' KEEP'",
        "mysql -e \"CREATE USER me IDENTIFIED BY 'S3CR3T'; KEEP\"",
        "mysql -e \"ALTER USER me IDENTIFIED WITH sha256_password BY 'S3CR3T'; KEEP\"",
        "mysql -e \"SET PASSWORD = PASSWORD('S3CR3T'); KEEP\"",
        "curl https://hooks.slack.com/services/T0/B0/S3CR3T KEEP",
        "curl https://discord.com/api/webhooks/1/S3CR3T?KEEP",
        "curl https://a.webhook.office.com/webhookb2/a@b/IncomingWebhook/S3CR3T/c KEEP",
        "curl https://api.telegram.org/bot1:S3CR3T/KEEP",
        "curl http://KEEP:8065/hooks/S3CR3T0123456789abcd",
        "env CHAT_WEBHOOK_URL=https://KEEP/S3CR3T tool",
        "tool --secret https://me:S3CR3T@KEEP/S3CR3T",
        "sh -c 'echo S3CR3T | docker login -u KEEP --password-stdin'",
        "sh -c 'echo -n \"a; | S3CR3T\" | tr -d x | docker login --password-stdin KEEP'",
        "sh -c 'printf %s S3CR3T|gh auth login -h KEEP --with-token'",
        "sh -c 'echo KEEP; echo S3CR3T | sudo -S true'",
        "sh -c 'echo S3CR3T | gh secret set KEEP'",
        "sh -c 'docker login --password-stdin <<< S3CR3T KEEP'",
        "sh -c 'cat >KEEP <<EOF\nS3CR3T\nEOF'",
        "sh -c 'cat <<-\"END\" | wc\n\tS3CR3T\n END\nS3CR3T\n\tEND\nKEEP'",
        "sh -c 'cat <<A 3<<\\B\nS3CR3T\nA\nS3CR3T\nB\nKEEP'",
        "sh -c 'x=$((1 << n))\nKEEP <<EOF\r\nS3CR3T\r\nEOF\r\n'",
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
        "curl -d @- http://host/a",
        "curl -T - http://host/a",
        "curl -o - host:8080/a",
        "curl -dmenu host:8080/a",
        "curl --user-agent a:b --cert-type PEM host",
        "wget --ask-password https://host/",
        "sh -c 'curl host && sort -u a:b'",
        "gh pr create --body text",
        "sh -c 'echo \"$T\" | docker login --password-stdin'",
        "sh -c 'echo hello; cat f | docker login --password-stdin'",
        "sh -c 'echo hello | wc && docker login --password-stdin <f'",
        "sh -c 'echo hello | git hash-object --stdin'",
        "sh -c 'grep -n PASSWORD '\\''my file'\\'' x'",
        "python -c 'a = 1 << n\nprint(a)'",
        "curl https://example.com/src/hooks/useSomethingLong2.ts",
        "cat .git/hooks/0123456789abcdef0123",
        "echo 'POST hooks.slack.com/services/T0/**'",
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

static void a_url_in_a_secrets_place_keeps_its_host(void **state)
{
    testdb_expect(as_argv("wget --ask-password https://host/a"),
                  "wget --ask-password https://host/REDACTED");
    testdb_expect(redact_text("POST hooks.slack.com/services/T0/B0/x"),
                  "POST hooks.slack.com/services/REDACTED");
    testdb_expect(redact_text("POST chat:8065/hooks/0123456789abcdef0?a"),
                  "POST chat:8065/hooks/REDACTED?a");
}

/* The hash is what sha256sum prints for the file that was written. */
static void a_here_document_keeps_its_size_and_hash(void **state)
{
    const char *summary = "REDACTED: 5 bytes, sha256 "
                          "a53006eb431e3d7bd1016d0cb428baaa300d48273f3b6bc3909d098ec79fd6ba\n";
    AUTO_FREE char *plain = string_format("cat >f <<'EOF'\n%sEOF\nls", summary);
    testdb_expect(redact_text("cat >f <<'EOF'\nit's\nEOF\nls"), plain);
    testdb_expect(redact_text(plain), plain);
    AUTO_FREE char *wrapped =
        string_format("eval 'cat <<'\"'\"'EOF'\"'\"'\n%sEOF' && pwd", summary);
    testdb_expect(redact_text("eval 'cat <<'\"'\"'EOF'\"'\"'\nit'\"'\"'s\nEOF' && pwd"), wrapped);
}

static void in_a_file_only_the_credentials_are_found(void **state)
{
    const char *content = "cat <<EOF\nhello\nAPI_TOKEN=abc\nEOF\nexport A_WEBHOOK='https://h/x'\n";
    AUTO_FREE struct redact_span *spans = NULL;
    assert_int_equal(redact_find(content, &spans), 2);
    testdb_expect(memory_copy(content + spans[0].start, spans[0].length), "abc");
    testdb_expect(memory_copy(content + spans[1].start, spans[1].length), "https://h/x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_go_and_the_rest_stays),
        cmocka_unit_test(ordinary_commands_are_left_alone),
        cmocka_unit_test(well_known_keys_keep_only_their_start),
        cmocka_unit_test(a_private_key_loses_its_body),
        cmocka_unit_test(env_lines_lose_their_values),
        cmocka_unit_test(a_url_in_a_secrets_place_keeps_its_host),
        cmocka_unit_test(a_here_document_keeps_its_size_and_hash),
        cmocka_unit_test(in_a_file_only_the_credentials_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
