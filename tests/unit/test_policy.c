#include "policies/match/argv.h"
#include "policies/match/git_discard.h"
#include "policies/settings.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/rules_fixture.h"
#include "tests/unit/unit.h"

#define ALLOW VERDICT_ALLOW
#define ASK VERDICT_ASK
#define DENY VERDICT_DENY

static struct decision decide(const struct policy *policy, struct request *request)
{
    struct decision decision = policy_decide(policy, request);
    request_free(request);
    return decision;
}

#define expect(wanted, request) assert_int_equal(decide(policy, request).verdict, wanted)
#define reading(path) fixture_file(OP_READ, path)
#define writing(path) fixture_file(OP_MODIFY, path)
#define creating(path) fixture_file(OP_CREATE, path)
#define running(line) fixture_command(line)
#define dialling(target) fixture_request(KIND_CONNECT, target)
#define fetching(target) fixture_request(KIND_HTTP, target)

static enum verdict move_folder(const struct policy *policy, const char *from, const char *to)
{
    struct request end = {
        .kind = KIND_WRITE, .op = OP_RENAME, .target = from, .other = to, .directory = true
    };
    enum verdict leaving = policy_decide(policy, &end).verdict;
    end.target = to;
    end.other = from;
    end.arriving = true;
    enum verdict arriving = policy_decide(policy, &end).verdict;
    return leaving < arriving ? leaving : arriving;
}

static void an_allow_lifts_only_an_ask_that_matches_its_text(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_policy("allow write ~\nask read ~/.ssh\nallow read ~/.ssh/known_hosts\n"
                       "deny read ~/.aws\nallow read ~/.aws/config\ndeny write ~/fixed");
    expect(ALLOW, reading(HOME "/notes"));
    expect(ASK, reading(HOME "/.ssh/id"));
    expect(ALLOW, reading(HOME "/.ssh/known_hosts"));
    expect(ASK, writing(HOME "/.ssh/known_hosts"));
    expect(ALLOW, reading(HOME "/.sshx"));
    expect(DENY, reading(HOME "/.aws/config"));
    expect(DENY, writing(HOME "/.aws/x"));
    expect(ALLOW, reading(HOME "/fixed"));
    expect(ALLOW, fixture_file(OP_LIST, HOME "/.ssh"));
    expect(DENY, fixture_file(OP_LIST, HOME "/.aws"));
    assert_true(decide(policy, reading(HOME "/.ssh/id")).sensitive);
    assert_true(decide(policy, reading(HOME "/.ssh/known_hosts")).secret);
    assert_false(decide(policy, reading("/srv/x")).sensitive);
}

static void wildcards_and_quotes(void **state)
{
    AUTO_POLICY struct policy *policy = fixture_policy(
        "\xef\xbb\xbf"
        "ALLOW\tRead /a/*.txt # note\r\n\r\nallow read /b/**/x*y*z\rallow read '/c/*'\n"
        "deny read \"**/*.pem\"\nallow read \"~/my files\"\nallow read /d/*mid*/\ndeny read ./no");
    expect(ALLOW, reading("/a/.txt"));
    expect(ASK, reading("/a/b/c.txt"));
    expect(ALLOW, reading("/b/xyz"));
    expect(ALLOW, reading("/b/1/2/x-y-z/below"));
    expect(ASK, reading("/b/xzy"));
    expect(ASK, reading("/c/x"));
    expect(ALLOW, reading("/c/*"));
    expect(DENY, reading("/c/*/k.pem"));
    expect(ALLOW, reading(HOME "/my files/a"));
    expect(ALLOW, reading("/d/amidmidst"));
    expect(DENY, reading(WORK "/no"));
}

static void hostile_paths_do_not_blow_up(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_policy("deny read **/a/**/a/**/a/**/a/**/a/**/b\ndeny read **/*a*a*a*a*a*a*b");
    AUTO_BUFFER struct buffer path = { 0 };
    while (path.length < 65000)
        buffer_add_text(&path, "/a/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa");
    expect(ASK, reading(path.data));
    buffer_add_text(&path, "/b");
    expect(DENY, reading(path.data));
}

static void symlinks_are_followed_unless_a_run_could_have_made_them(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_with_base("allow write ~/data\nallow read ./planted\nallow read ~/loop");
    assert_true(decide(policy, reading(HOME "/dotfiles/aws/credentials")).sensitive);
    expect(ALLOW, writing("/mnt/data/x"));
    expect(ASK, reading(HOME "/.ssh/id"));
    expect(ASK, fixture_file(OP_SYMLINK, HOME "/data"));
    expect(ALLOW, fixture_file(OP_SYMLINK, "/mnt/data/link"));
}

static void base_is_quiet_and_guards_what_matters(void **state)
{
    static const char *const quiet[] = { "/src/a.c",
                                         "/.git/index",
                                         "/.git/refs/heads/config",
                                         "/.git/config.lock",
                                         "/.env.example",
                                         "/.git/hooks/pre-push.sample",
                                         "/.vscode/extensions.json",
                                         "/node_modules/x/.env",
                                         "/node_modules/x/.vscode/tasks.json" };
    static const char *const held[] = {
        "/.env",
        "/a/.env.local",
        "/.envrc",
        "/.git",
        "/sub/.git",
        "/.git/config",
        "/.git/hooks/pre-commit",
        "/.git/commondir",
        "/.git/modules/a/b/config",
        "/.git/worktrees/w/config.worktree",
        "/.vscode/tasks.json",
        "/.claude/settings.local.json",
        "/.mcp.json",
        "/.gatehouse.policy",
        "/node_modules/x/.git/config",
    };
    AUTO_POLICY struct policy *policy = fixture_with_base("");
    for (size_t i = 0; i < COUNT_OF(quiet); i++) {
        AUTO_FREE char *path = string_format(WORK "%s", quiet[i]);
        if (decide(policy, creating(path)).verdict != ALLOW)
            fail_msg("%s is held", path);
    }
    for (size_t i = 0; i < COUNT_OF(held); i++) {
        AUTO_FREE char *path = string_format(WORK "%s", held[i]);
        if (!decide(policy, creating(path)).sensitive)
            fail_msg("%s is not held", path);
    }
    expect(ASK, reading(WORK "/node_modules/x/.env"));
    expect(ASK, reading(WORK "/.env.example/.env"));
    expect(ALLOW, fixture_file(OP_DELETE, WORK "/node_modules/x/.env"));
    expect(ASK, reading("/etc/shadow"));
    expect(ASK, reading("/etc/ssh/ssh_host_rsa_key"));
    expect(ASK, writing("/tmp/x"));
    expect(ASK, reading("/dev/sda"));
    expect(ALLOW, reading(HOME "/package.json"));
    expect(DENY, reading(HOME "/.config/gatehouse/a.policy"));
    assert_false(decide(policy, reading(WORK "/.env.example")).secret);
    assert_true(decide(policy, creating("/usr/lib/python3/__pycache__/a.pyc")).rule->declines);
    assert_true(decide(policy, creating("/var/cache/fontconfig/a.cache-8")).rule->declines);
    expect(ALLOW, creating(WORK "/__pycache__/a.pyc"));
}

static void no_move_takes_a_file_from_under_a_rule_or_into_a_guarded_name(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_with_base("allow write ~\ndeny read ./a/key\nallow read ./open/.env");
    assert_int_equal(move_folder(policy, WORK "/src", WORK "/lib/src"), ALLOW);
    assert_int_equal(move_folder(policy, WORK "/node_modules", WORK "/old"), ALLOW);
    assert_int_equal(move_folder(policy, WORK "/node_modules/a", WORK "/node_modules/.a-1"), ALLOW);
    assert_int_equal(move_folder(policy, WORK "/x", WORK "/.vscode"), ASK);
    assert_int_equal(move_folder(policy, WORK "/old/x/.vscode", WORK "/.vscode"), ASK);
    assert_int_equal(move_folder(policy, WORK "/.git", WORK "/y"), ASK);
    assert_int_equal(move_folder(policy, WORK "/.git/modules", WORK "/y"), ASK);
    assert_int_equal(move_folder(policy, WORK "/prod", WORK "/open"), ASK);
    assert_int_equal(move_folder(policy, WORK "/a", WORK "/b"), DENY);
    assert_int_equal(move_folder(policy, HOME "/.cargo", HOME "/c"), ASK);
    assert_int_equal(move_folder(policy, HOME "/.config", HOME "/c"), DENY);
    expect(DENY, fixture_file(OP_DELETE, HOME "/.config"));
    expect(ASK, fixture_file(OP_SYMLINK, WORK "/.vscode"));
    expect(ALLOW, fixture_file(OP_SYMLINK, WORK "/link"));
    expect(ALLOW, fixture_file(OP_MKDIR, WORK "/.vscode"));
}

static void scratch_is_free_unless_denied(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_with_base("deny write **/*.key\nallow read /tmp/in");
    struct request request = { .kind = KIND_WRITE, .op = OP_CREATE, .scratch = true };
    static const char *const free_paths[] = { "/tmp/a/.env", HOME "/.cache/gatehouse/1/x" };
    for (size_t i = 0; i < COUNT_OF(free_paths); i++) {
        request.target = free_paths[i];
        assert_int_equal(policy_decide(policy, &request).verdict, ALLOW);
    }
    request.target = "/tmp/a.key";
    assert_int_equal(policy_decide(policy, &request).verdict, DENY);
    assert_true(policy_is_scratch(policy, "/tmp/a"));
    assert_false(policy_is_scratch(policy, "/tmp/in/a"));
}

static void commands_are_found_behind_options_and_interpreters(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_with_base("allow exec git push origin main\ndeny exec rm -rf\nallow exec git ...\n"
                          "allow exec npm publish --dry-run\ndeny exec ./deploy.sh");
    expect(ASK, running("/usr/bin/git -C x -c a=b push"));
    expect(ASK, running("git push origin main --force"));
    expect(ALLOW, running("git push origin main"));
    expect(ALLOW, running("git stash push"));
    expect(ALLOW, running("git commit -m push"));
    expect(ALLOW, running("env git push"));
    expect(ASK, running("git reset HEAD~1 --ha"));
    struct request *soft = running("git reset --soft");
    soft->harmless = git_discards_nothing(&soft->argv);
    expect(ALLOW, soft);
    expect(ASK, running("./git push origin main"));
    expect(ASK, running("cargo +nightly publish"));
    expect(ASK, running("node /usr/lib/npm/bin/npm-cli.js publish"));
    expect(ALLOW, running("node /usr/bin/npm publish --dry-run"));
    expect(ASK, running("node ./npm publish --dry-run"));
    expect(ASK, running("python3.11 -m twine upload"));
    expect(DENY, running("rm x -f -r"));
    expect(ALLOW, running("rm -f x"));
    expect(DENY, running("sh -x deploy.sh"));
}

static void only_guards_ignore_case_where_the_filesystem_does(void **state)
{
    static const char text[] =
        "default read ask\nallow read ./\nallow read ~/data\ndeny read ./Keys\n"
        "ask read ./\u00c9t\u00e9*\nask read ./[!a-z]x\nallow read ./keys.txt\n"
        "ask read ./keys.*\ndecline read ./skip\n";
    struct error error;
    AUTO_LINES struct lines lines = { 0 };
    AUTO_POLICY struct policy *policy = NULL;
    const struct policy_env env = { .home = HOME, .workspace = WORK, .ignores_case = true };
    assert_int_equal(
        lines_split(&lines, text, strlen(text), &(struct line){ .origin = "test" }, &error), 0);
    assert_int_equal(policy_build(&env, &lines, &policy, NULL, &error), 0);
    expect(DENY, fixture_file(OP_READ, WORK "/kEYS/a"));
    expect(DENY, fixture_file(OP_READ, "/HOME/U/P/keys"));
    expect(DENY, fixture_file(OP_READ, WORK "/\u212ae\u200by\u017f"));
    expect(ASK, fixture_file(OP_READ, WORK "/\u00e9T\u00c9.txt"));
    expect(ASK, fixture_file(OP_READ, WORK "/Ax"));
    expect(ASK, fixture_file(OP_READ, HOME "/DATA"));
    expect(ASK, fixture_file(OP_READ, WORK "/KEYS.TXT"));
    expect(ALLOW, fixture_file(OP_READ, WORK "/keys.txt"));
    expect(ALLOW, fixture_file(OP_READ, WORK "/Keyring"));
}

static void publishing_asks_however_it_is_spelled(void **state)
{
    static const char *const publishing[] = {
        "mvn clean deploy",
        "./mvnw -B clean install deploy",
        "sh ./mvnw deploy",
        "mvn deploy:deploy-file",
        "./gradlew :a:publish",
        "gradle build a:b:pub",
        "gradle publishMavenPublicationToMavenRepository",
        "sbt clean core/publish",
        "docker image push x",
        "docker -H h image push x",
        "podman push x",
        "podman image push x",
        "docker manifest push x",
        "docker buildx build -t x --push .",
        "npm pub",
        "npm pu",
        "node /usr/lib/npm/bin/npm-cli.js publ",
        "npm unpub x",
        "gem pus x.gem",
        "yarn workspace a npm publish",
    };
    static const char *const others[] = {
        "mvn clean install",
        "./mvnw -pl deploy-tools test",
        "./gradlew publishToMavenLocal",
        "gradle build -x publish",
        "gradle :publish:test",
        "docker image ls",
        "docker run image push",
        "docker build --pull .",
        "npm install pub",
        "npm run pub",
        "npm pack",
    };
    AUTO_POLICY struct policy *policy = fixture_with_base("");
    for (size_t i = 0; i < COUNT_OF(publishing); i++)
        expect(ASK, running(publishing[i]));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        expect(ALLOW, running(others[i]));
}

static void a_persons_guard_holds_for_other_spellings_and_an_allow_does_not(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_with_base("deny exec npm publish\ndeny exec make install\ndeny exec docker rm\n"
                          "allow exec mvn clean deploy\nallow exec gradle build ...");
    expect(DENY, running("npm pub"));
    expect(DENY, running("make all install"));
    expect(DENY, running("docker container rm x"));
    expect(ALLOW, running("docker image rm x"));
    expect(ALLOW, running("mvn clean deploy"));
    expect(ASK, running("./mvnw clean deploy"));
    expect(ASK, running("gradle build publish"));

    struct request *wrapper = running("./mvnw deploy"), *program = running("/opt/bin/mvn deploy");
    assert_true(argv_continues(&wrapper->argv, &program->argv));
    request_free(wrapper);
    request_free(program);
}

static void an_allow_by_name_covers_nothing_that_the_run_made(void **state)
{
    AUTO_POLICY struct policy *policy = fixture_with_base("default exec ask\nallow exec ls ...");
    expect(ALLOW, running("ls -l"));
    expect(ASK, running("./ls"));
    struct request *link = running("./ls");
    free((char *)link->program);
    link->program = string_copy("/usr/bin/rm");
    link->writable = false;
    expect(ASK, link);

    struct request *first = running("npm publish");
    struct request *same = running("node /usr/bin/npm publish");
    struct request *other = running("node /usr/bin/npm publish --force");
    assert_true(argv_continues(&first->argv, &same->argv));
    assert_false(argv_continues(&first->argv, &other->argv));
    request_free(first);
    request_free(same);
    request_free(other);
}

static struct request *resolving(const char *target, const char *address)
{
    struct request *request = dialling(target);
    request->address = string_copy(address);
    return request;
}

static void hosts_ranges_and_sockets(void **state)
{
    AUTO_POLICY struct policy *policy = fixture_policy(
        "allow connect *.Example.com.:443\nallow connect 10.0.0.0/8:5432\nallow connect *:22\n"
        "allow connect 127.0.0.1:3000\nallow connect /run/user/*/agent\ndeny connect [fd00::]/8\n"
        "host db.example.com 192.168.0.9\nask connect *.b.example.com\nallow connect /home");
    expect(ALLOW, dialling("a.example.com:443"));
    expect(ASK, dialling("example.com:443"));
    expect(ASK, dialling("notexample.com:443"));
    expect(ASK, dialling("a.b.example.com:443"));
    expect(ASK, dialling("a.example.com:80"));
    expect(ALLOW, dialling("10.9.8.7:5432"));
    expect(ASK, dialling("10.9.8.7.example.org:5432"));
    expect(ALLOW, dialling("198.51.100.1:22"));
    static const char *const inward[] = { "192.168.0.1:22",         "192.0.0.1:22",
                                          "198.18.0.1:22",          "168.63.129.16:22",
                                          "224.0.0.1:22",           "[fec0::1]:22",
                                          "[64:ff9b::10.0.0.1]:22", "[2002:a00:1::]:22" };
    for (size_t i = 0; i < COUNT_OF(inward); i++)
        expect(ASK, dialling(inward[i]));
    expect(ALLOW, dialling("localhost:3000"));
    expect(DENY, dialling("[fd00::1]:1"));
    expect(ALLOW, dialling("/run/user/7/agent"));
    expect(DENY, dialling(HOME "/.config/gatehouse/socket"));
    expect(ASK, resolving("a.example.com:443", "192.168.0.9"));
    expect(ALLOW, resolving("db.example.com:443", "192.168.0.9"));
    expect(ALLOW, resolving("a.example.org:5432", "10.0.0.1"));
}

static struct request *after_secret(const char *target)
{
    struct request *request = dialling(target);
    request->tainted = true;
    return request;
}

static void only_the_model_is_spared(void **state)
{
    struct policy *policy = fixture_policy("network model-only\nmodel $URL\nallow connect a.test");
    expect(ALLOW, dialling("localhost:81"));
    expect(DENY, dialling("a.test:443"));
    policy_unref(policy);
    policy = fixture_policy("network ask-after-secret\nmodel m.test\nallow connect a.test");
    expect(ALLOW, dialling("a.test:443"));
    expect(ASK, after_secret("a.test:443"));
    expect(ALLOW, after_secret("m.test:443"));
    policy_unref(policy);
}

static void http_rules(void **state)
{
    AUTO_POLICY struct policy *policy =
        fixture_policy("deny http post A.test/gists\nask http * b.test\nallow http GET "
                       "b.test/*/x\nsecret T *.c.test [FD00:0::02]\ndeny http * [fd00:0:0::1]/x\n"
                       "deny http * [::ffff:10.0.0.1]");
    expect(DENY, fetching("GET [fd00::1]/x"));
    expect(DENY, fetching("GET 10.0.0.1/x"));
    assert_true(policy_inspects(policy, "[fd00::2]"));
    expect(DENY, fetching("POST a.test/gists/1"));
    expect(ALLOW, fetching("POST a.test/gistsx"));
    expect(ALLOW, fetching("GET a.test/gists"));
    expect(ALLOW, fetching("GET b.test/1/x"));
    expect(ASK, fetching("PUT b.test/1/x"));
    assert_true(policy_inspects(policy, "a.test") && policy_inspects(policy, "x.c.test"));
    assert_false(policy_inspects(policy, "d.test"));
}

static void the_nearer_setting_counts(void **state)
{
    AUTO_POLICY struct policy *policy = fixture_with_base(
        "default read allow\nenv GOPATH=~/go\nlimit cpu 50%\nlimit memory 1G\nlimit memory 2G\n"
        "publish 8080:80\nsecret T a.test --file ~/token\nundo off\noptional env A=$UNSET");
    const struct settings *settings = policy_settings(policy);
    assert_int_equal(policy_default(policy, KIND_READ), ALLOW);
    assert_true(string_list_contains(&settings->env, "GOPATH=" HOME "/go"));
    assert_false(string_list_contains(&settings->env, "GOPATH=" HOME "/.cache/go"));
    assert_int_equal(settings->limits[LIMIT_CPU], 500);
    assert_int_equal(settings->limits[LIMIT_MEMORY], 2LL << 30);
    assert_int_equal(settings->published[0].run_port, 80);
    assert_true(settings->no_undo);
    expect(DENY, reading(HOME "/token"));
}

static void faults_name_their_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        { "permit read /a", "unknown word `permit`" },
        { "allow raed /a", "not raed" },
        { "allow read", "one path" },
        { "allow read /a b", "one path" },
        { "deny read secrets", "not a full path" },
        { "deny read /a/**.pem", "** stands alone" },
        { "allow read '/a", "never closed" },
        { "allow read $NONE/a", "$NONE is not set" },
        { "allow connect https://a.test", "URL" },
        { "allow connect a.test:0", "port" },
        { "allow connect 10.0.0.*", "range" },
        { "allow connect 10.0.0.0/33", "not a host" },
        { "allow exec", "name a program" },
        { "deny http a.test/x", "method" },
        { "limit memory lots", "not a memory limit" },
        { "env 1=2", "env NAME" },
        { "secret T *", "named hosts" },
        { "outside allow", "ask|deny" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error = { "" };
        AUTO_FREE char *text = string_format("# note\n%s", cases[i][0]);
        if (fixture_try(text, false, NULL, &error) || !text_starts(error.message, "test:2: ") ||
            !strstr(error.message, cases[i][1]))
            fail_msg("%s gives: %s", cases[i][0], error.message);
    }
}

static void a_rule_that_cannot_win_is_warned_of(void **state)
{
    struct error error;
    AUTO_STRINGS struct string_list warnings = { 0 };
    policy_unref(fixture_try("deny read ~/a\nallow read ~/a/b\nallow read ~\nallow exec git ...\n"
                             "deny connect *.test\nallow connect a.test:1\nask write $WORKSPACE",
                             true, &warnings, &error));
    assert_int_equal(warnings.count, 3);
    assert_non_null(strstr(warnings.items[0], "test:2: `allow read ~/a/b` can never win"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_allow_lifts_only_an_ask_that_matches_its_text),
        cmocka_unit_test(wildcards_and_quotes),
        cmocka_unit_test(hostile_paths_do_not_blow_up),
        cmocka_unit_test(symlinks_are_followed_unless_a_run_could_have_made_them),
        cmocka_unit_test(base_is_quiet_and_guards_what_matters),
        cmocka_unit_test(no_move_takes_a_file_from_under_a_rule_or_into_a_guarded_name),
        cmocka_unit_test(scratch_is_free_unless_denied),
        cmocka_unit_test(commands_are_found_behind_options_and_interpreters),
        cmocka_unit_test(only_guards_ignore_case_where_the_filesystem_does),
        cmocka_unit_test(publishing_asks_however_it_is_spelled),
        cmocka_unit_test(a_persons_guard_holds_for_other_spellings_and_an_allow_does_not),
        cmocka_unit_test(an_allow_by_name_covers_nothing_that_the_run_made),
        cmocka_unit_test(hosts_ranges_and_sockets),
        cmocka_unit_test(only_the_model_is_spared),
        cmocka_unit_test(http_rules),
        cmocka_unit_test(the_nearer_setting_counts),
        cmocka_unit_test(faults_name_their_line_and_cause),
        cmocka_unit_test(a_rule_that_cannot_win_is_warned_of),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
