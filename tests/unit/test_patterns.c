/* A rule matches what it seems to, or is refused. */
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/rules_fixture.h"
#include "tests/unit/unit.h"

#include <fnmatch.h>

/* Paths are in the workspace, and each target is for the kind that the line names. */
static bool matches(const char *line, const char *target)
{
    AUTO_POLICY struct policy *policy = fixture_policy(line);
    AUTO_FREE char *path = string_format(WORK "/%s", target);
    struct request *request = strstr(line, " exec ")      ? fixture_command(target)
                              : strstr(line, " connect ") ? fixture_request(KIND_CONNECT, target)
                              : strstr(line, " http ")    ? fixture_request(KIND_HTTP, target)
                                                          : fixture_file(OP_READ, path);
    bool found = policy_decide(policy, request).rule != NULL;
    request_free(request);
    return found;
}

static void guards_take_shell_patterns_and_allows_do_not(void **state)
{
    static const char *const cases[][3] = {
        /* A line, what it matches and what it does not. */
        { "deny read ./*.{key,p12}", "a.p12", "a.pem" },
        { "deny read \"./*.{key,p12}\"", "a.key", "a.key,p12" },
        { "deny read {~/p/a,./{b,c{d,}}}", "c", "d" },
        { "deny read ./{a,b}", "{a,b}", "ab" },
        { "ask read ./id_?sa", "id_rsa", "id_ecdsa" },
        { "deny read ./caf?", "café", "caf" },
        { "deny read ./[Ss]ecrets", "Secrets/a", "xecrets" },
        { "deny read **/[!a-c]*.db", "x/d.db", "x/b.db" },
        { "deny read ./[id]/id_?sa.{a,b}", "[id]/id_rsa.b", "id/id_rsa.b" },
        { "deny read ./a\\?\\[bc]", "a?[bc]", "axb" },
        { "deny exec {curl,wget}", "wget x", "ls" },
        { "deny exec \"pytho*[23]\"", "python3", "python" },
        { "deny exec git push {-f,--force}", "git push x --force", "git push x" },
        { "deny exec find -exec rm {} \\;", "find -exec rm {} ;", "find" },
        { "deny exec ls '–l'", "ls –l", "ls -l" },
        { "deny read ./a–b", "a–b", "a-b" },
        { "deny connect {a,b}.test:{80,443}", "b.test:443", "b.test:22" },
        { "deny connect [fd00::1]:{1,2}", "[fd00::1]:2", "f:2" },
        { "deny http {PUT,POST} a.test/v[12]", "PUT a.test/v2/x", "GET a.test/v2" },
        { "deny read ./${NONE:-a b}", "a b", "a" },
        { "allow read ./[id]", "[id]/page", "i" },
        { "allow read ./a?", "a?", "ab" },
        { "allow read ./{a,b}", "{a,b}", "a" },
        { "allow exec ls {a,b}", "ls {a,b}", "ls a" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!matches(cases[i][0], cases[i][1]) || matches(cases[i][0], cases[i][2]))
            fail_msg("%s", cases[i][0]);
}

static void sets_match_as_fnmatch_does(void **state)
{
    static const char *const pieces[] = {
        "a", "b", "ab", "?", "a*", "*b", "[ab]", "[!a]", "[b-c]"
    };
    int matched = 0;
    for (unsigned round = 0, seed = 1; round < 4000; round++) {
        AUTO_BUFFER struct buffer line = { 0 };
        buffer_add_text(&line, "deny read ./");
        for (int left = 1 + rand_r(&seed) % 4; left > 0; left--)
            buffer_add_text(&line, pieces[(size_t)rand_r(&seed) % COUNT_OF(pieces)]);
        char name[6] = "";
        for (int left = 1 + rand_r(&seed) % 5; left > 0; left--)
            name[left - 1] = (char)('a' + rand_r(&seed) % 3);
        if (strstr(line.data, "**"))
            continue;
        bool expected = fnmatch(strchr(line.data, '/') + 1, name, 0) == 0;
        if (matches(line.data, name) != expected)
            fail_msg("%s against %s", line.data, name);
        matched += expected;
    }
    assert_true(matched > 100);
}

static void no_move_takes_a_folder_from_under_a_set(void **state)
{
    AUTO_POLICY struct policy *policy = fixture_with_base("deny read ./[Ss]ecrets/key");
    struct request move = { KIND_WRITE, OP_RENAME, WORK "/Secrets", WORK "/xecrets",
                            .directory = true };
    assert_int_equal(policy_decide(policy, &move).verdict, VERDICT_DENY);
}

static void a_guard_that_would_match_nothing_is_refused(void **state)
{
    static const char *const cases[][2] = {
        { "deny exec ls –l", "typographic dash, which is no - (U+2013)" },
        { "ask exec git commit --no‑verify", "U+2011" },
        { "deny exec “rm”", "typographic quote" },
        { "deny exec git\u00a0push", "no-break space" },
        { "deny read ./secrets\u200b", "invisible" },
        { "deny exec git push …", "ellipsis" },
        { "deny exec curl | sh", "the shell's |" },
        { "deny read ./(a|b)", "does not mean `or`" },
        { "deny exec git push;", "the shell's ;" },
        { "deny read ./!(a)", "not expanded" },
        { "deny exec $(which rm)", "not expanded" },
        { "deny exec CI=1 make", "starts with a variable" },
        { "deny exec {curl, wget}", "never closed" },
        { "deny read ./key{1..3}", "no range" },
        { "deny read ./[[:upper:]]", "no class" },
        { "deny read {./a,b}", "not a full path" },
        { "deny connect 'a?.test'", "no ? or set" },
        { "allow read ./$'\\x01'*", "takes no wildcard" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error = { "" };
        if (fixture_try(cases[i][0], false, NULL, &error) || !strstr(error.message, cases[i][1]))
            fail_msg("%s gives: %s", cases[i][0], error.message);
    }
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_text(&line, "deny read ./");
    for (int i = 0; i < 1000; i++)
        buffer_add_text(&line, "{a,b}");
    struct error error;
    assert_null(fixture_try(line.data, false, NULL, &error));
    assert_non_null(strstr(error.message, "more than 8 MB"));
}

static void an_allow_that_looks_like_a_pattern_is_warned_of(void **state)
{
    struct error error;
    AUTO_STRINGS struct string_list warnings = { 0 };
    policy_unref(fixture_try("allow read ./*.{a,b}\nallow exec {ls,cat} ...\nallow exec ls –l\n"
                             "allow read './{a,b}'\nallow exec curl a.test/?x=1\n"
                             "allow http GET [fd00::1]/a\nallow read ./exists/[id]",
                             false, &warnings, &error));
    assert_int_equal(warnings.count, 3);
    assert_non_null(strstr(warnings.items[0], "test:1: `allow read ./*.{a,b}` is not a pattern"));
    assert_non_null(strstr(warnings.items[2], "typographic dash"));
}

static void a_saved_rule_never_fails_a_run(void **state)
{
    struct line saved[] = { { "deny exec ls –l", "rule 1", .id = 1 },
                            { "deny exec echo '{1..3}'", "rule 2", .id = 2 },
                            { "allow read /“a”/[b]", "rule 3", .id = 3 } };
    AUTO_POLICY struct policy *policy = NULL;
    AUTO_STRINGS struct string_list warnings = { 0 };
    struct error error;
    assert_int_equal(policy_build(&(struct policy_env){ .home = HOME, .workspace = WORK },
                                  &(struct lines){ .items = saved, .count = COUNT_OF(saved) },
                                  &policy, &warnings, &error),
                     0);
    assert_int_equal(warnings.count, 1);
    struct request *request = fixture_command("echo {1..3}");
    assert_int_equal(policy_decide(policy, request).verdict, VERDICT_DENY);
    request_free(request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guards_take_shell_patterns_and_allows_do_not),
        cmocka_unit_test(sets_match_as_fnmatch_does),
        cmocka_unit_test(no_move_takes_a_folder_from_under_a_set),
        cmocka_unit_test(a_guard_that_would_match_nothing_is_refused),
        cmocka_unit_test(an_allow_that_looks_like_a_pattern_is_warned_of),
        cmocka_unit_test(a_saved_rule_never_fails_a_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
