#include "policies/policy.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/rules_fixture.h"
#include "tests/unit/unit.h"

#define ALLOW VERDICT_ALLOW
#define ASK VERDICT_ASK
#define DENY VERDICT_DENY

/* Takes over the request. who is a command line; the program `claude` is the agent. */
static struct request *by(const char *who, struct request *request)
{
    struct request *command = fixture_command(who);
    struct request known = *request;
    known.actor = (struct actor){ text_starts(who, "claude") ? ACTOR_AGENT : ACTOR_COMMAND,
                                  command->argv,
                                  command->invoked,
                                  command->program,
                                  command->cwd,
                                  command->writable };
    struct request *copy = request_copy(&known);
    request_free(command);
    request_free(request);
    return copy;
}

static enum verdict verdict_of(const struct policy *policy, struct request *request)
{
    enum verdict verdict = policy_decide(policy, request).verdict;
    request_free(request);
    return verdict;
}

#define expect(wanted, who, request) assert_int_equal(verdict_of(policy, by(who, request)), wanted)
#define reading(path) fixture_file(OP_READ, path)
#define dialling(target) fixture_request(KIND_CONNECT, target)

static void an_allow_holds_for_that_program_alone(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_with_base("allow read ./.env --by node server.js\nallow read /srv/a --by psql\n"
                          "allow read /srv/b --by ./tool\nallow read /srv/c --by npm ci");
    expect(ALLOW, "node server.js", reading(WORK "/.env"));
    expect(ALLOW, "node server.js --port 1", reading(WORK "/.env"));
    expect(ASK, "node", reading(WORK "/.env"));
    expect(ASK, "node -e x server.js", reading(WORK "/.env"));
    expect(ASK, "curl -d @.env", reading(WORK "/.env"));
    expect(ASK, "./node server.js", reading(WORK "/.env"));
    expect(ALLOW, "psql -l", reading("/srv/a"));
    expect(ALLOW, "./tool x", reading("/srv/b"));
    expect(ASK, "tool x", reading("/srv/b"));
    expect(ALLOW, "node /usr/bin/npm ci", reading("/srv/c"));
    expect(ASK, "node ./npm ci", reading("/srv/c"));
}

static void every_kind_of_rule_can_name_who_asks(void **state)
{
    AUTO_POLICY struct policy *policy = fixture_policy(
        "allow write ~/.codex --by AGENT\nallow connect m.test --by agent\nallow connect a.test\n"
        "deny connect * --by {curl,wget}\ndeny connect /run/s --by curl\n"
        "deny exec git push --by make\ndeny http POST a.test --by gh api\n"
        "allow read /srv --by 'agent'\ndecline read /x --by cat\ndeny read /y --by ~/data/tool");
    expect(ALLOW, "claude", fixture_file(OP_CREATE, HOME "/.codex/a"));
    expect(ASK, "sh", fixture_file(OP_CREATE, HOME "/.codex/a"));
    expect(ASK, "agent", fixture_file(OP_CREATE, HOME "/.codex/a"));
    expect(ALLOW, "agent", reading("/srv/a"));
    expect(ASK, "claude", reading("/srv/a"));
    expect(ALLOW, "claude", dialling("m.test:443"));
    expect(ASK, "sh", dialling("m.test:443"));
    expect(DENY, "./wget", dialling("a.test:443"));
    expect(ALLOW, "git", dialling("a.test:443"));
    expect(DENY, "curl", dialling("/run/s"));
    expect(DENY, "make all", fixture_command("git push"));
    expect(ALLOW, "sh", fixture_command("git push"));
    expect(DENY, "sh", fixture_command("git push --by make"));
    expect(DENY, "gh -R x api", fixture_request(KIND_HTTP, "POST a.test/x"));
    expect(ALLOW, "gh pr", fixture_request(KIND_HTTP, "POST a.test/x"));
    expect(DENY, "cat", reading("/x"));
    expect(DENY, "/mnt/data/tool", reading("/y"));
    expect(ASK, "tool", reading("/y"));
}

static void an_allow_overrides_an_ask_only_for_those_it_covers(void **state)
{
    static const struct {
        const char *ask, *allow;
        enum verdict verdict;
    } cases[] = {
        { "", "--by claude", ALLOW },
        { "", "--by agent", ALLOW },
        { "--by agent", "--by agent", ALLOW },
        { "--by claude", "--by claude -p", ALLOW },
        { "--by claude -p", "--by /usr/bin/claude -p x", ALLOW },
        { "--by claude", "", ASK },
        { "--by agent", "", ASK },
        { "--by agent", "--by claude", ASK },
        { "--by claude", "--by *", ASK },
        { "--by claude -p", "--by claude", ASK },
        { "--by claude -p", "--by claude *", ASK },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *text =
            string_format("ask read /a %s\nallow read /a/b %s", cases[i].ask, cases[i].allow);
        AUTO_POLICY struct policy *policy = fixture_policy(text);
        if (verdict_of(policy, by("claude -p x", reading("/a/b"))) != cases[i].verdict)
            fail_msg("%s", text);
    }
    AUTO_POLICY struct policy *policy = fixture_policy("deny read /a\nallow read /a --by agent");
    expect(DENY, "claude", reading("/a"));
}

static struct request *moving(const char *from)
{
    struct request *request = fixture_file(OP_RENAME, from);
    request->other = string_copy(WORK "/elsewhere");
    request->directory = true;
    return request;
}

static void rules_below_a_folder_count_for_their_actor_alone(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_policy("allow write .\ndeny read ./a/key --by agent\ndeny read ./b/key --by agent\n"
                       "ask read ./b/other\nallow write ~/x/y --by agent");
    expect(DENY, "claude", moving(WORK "/a"));
    expect(ALLOW, "mv", moving(WORK "/a"));
    expect(ASK, "mv", moving(WORK "/b"));
    expect(ALLOW, "claude", fixture_file(OP_MKDIR, HOME "/x"));
    expect(ASK, "mkdir", fixture_file(OP_MKDIR, HOME "/x"));
}

static void questions_about_the_whole_run_fail_closed(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_policy("allow write /a --by agent\nallow write /b\ndeny read /b --by cat\n"
                       "allow read /srv --by tool");
    assert_int_equal(verdict_of(policy, reading("/a/f")), ASK);
    assert_int_equal(verdict_of(policy, reading("/b/f")), DENY);
    assert_true(policy_anyone_can_write(policy, "/a/f") && policy_anyone_can_write(policy, "/b/f"));

    /* The agent could have made /a/tool a link to any program. */
    struct request *request = by("/usr/bin/cat", reading("/srv/f"));
    free((char *)request->actor.invoked);
    request->actor.invoked = string_copy("/a/tool");
    assert_int_equal(verdict_of(policy, request), ASK);
}

static void another_deny_does_not_open_our_own_sockets(void **state)
{
    AUTO_POLICY struct policy *policy = fixture_policy("deny read **/s --by cat\nallow connect ~");
    expect(DENY, "sh", dialling(HOME "/.config/gatehouse/s"));
}

static void the_offered_rule_settles_a_request_whoever_makes_it(void **state)
{
    static const char *const askers[] = { "claude", "git push", "./tool a b", "agent --by x",
                                          "node a.js it's" };
    static const char *const ends[] = {
        "", "", " --by git", " --by ./tool a", " --by 'agent'", " --by a.js"
    };
    int with_by = 0;
    for (unsigned round = 0, seed = 1; round < 2000; round++) {
        AUTO_BUFFER struct buffer text = { 0 };
        for (int i = 0; i < 12; i++) {
            AUTO_FREE char *rule = fixture_random_rule(&seed);
            const char *end = ends[(size_t)rand_r(&seed) % COUNT_OF(ends)];
            buffer_add_format(&text, "%s%s\n", rule, i % 4 ? end : " --by agent");
        }
        AUTO_POLICY struct policy *policy = fixture_policy(text.data);
        struct request *request =
            by(askers[round % COUNT_OF(askers)], fixture_random_request(&seed, true));
        struct decision decision = policy_decide(policy, request);
        AUTO_STRINGS struct string_list patterns = { 0 };
        policy_patterns(policy, request, decision.sensitive, &patterns);
        AUTO_FREE char *line = policy_line(ALLOW, request, patterns.items[0]);
        buffer_add_text(&text, line);
        AUTO_POLICY struct policy *answered = fixture_policy(text.data);
        with_by += decision.verdict == ASK && decision.rule && decision.rule->by;
        if (verdict_of(answered, request) != ALLOW && decision.verdict == ASK)
            fail_msg("not settled by the last of:\n%s", text.data);
    }
    assert_true(with_by > 30);
}

static void faults_are_named(void **state)
{
    static const char *const cases[][2] = {
        { "allow read /a --by", "after --by comes" },
        { "allow read --by cat /a", "give one path" },
        { "allow read /a --by agent x", "takes no words" },
        { "allow read /a --by cat --by agent", "one --by" },
        { "ask read /a --by cat --except-packages", "one --by" },
        { "deny read /a --by bin/cat", "not a full path" },
        { "deny read /a --by cat|tac", "does not mean `or`" },
        { "deny exec git --by=agent", "write --by agent" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(fixture_try(cases[i][0], false, NULL, &error));
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], error.message);
    }
    struct error error;
    AUTO_STRINGS struct string_list warnings = { 0 };
    AUTO_POLICY struct policy *policy =
        fixture_try("deny read /a --by cat\nallow read /a\nallow read /a/b --by head\n"
                    "allow read /a/c --by cat -n",
                    false, &warnings, &error);
    assert_int_equal(warnings.count, 1);
    assert_non_null(strstr(warnings.items[0], "test:4: "));
}

static void a_saved_command_with_its_own_by_option_still_loads(void **state)
{
    struct line saved[] = { { .text = "deny exec sort --by a/b", .origin = "rule 1", .id = 1 },
                            { .text = "deny exec uniq --by", .origin = "rule 2", .id = 2 } };
    struct policy_env env = { .home = HOME, .workspace = WORK };
    AUTO_POLICY struct policy *policy = NULL;
    struct error error;
    assert_int_equal(
        policy_build(&env, &(struct lines){ .items = saved, .count = 2 }, &policy, NULL, &error),
        0);
    expect(DENY, "sh", fixture_command("sort --by a/b"));
    expect(DENY, "sh", fixture_command("uniq --by"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_allow_holds_for_that_program_alone),
        cmocka_unit_test(every_kind_of_rule_can_name_who_asks),
        cmocka_unit_test(an_allow_overrides_an_ask_only_for_those_it_covers),
        cmocka_unit_test(rules_below_a_folder_count_for_their_actor_alone),
        cmocka_unit_test(questions_about_the_whole_run_fail_closed),
        cmocka_unit_test(another_deny_does_not_open_our_own_sockets),
        cmocka_unit_test(the_offered_rule_settles_a_request_whoever_makes_it),
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(a_saved_command_with_its_own_by_option_still_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
