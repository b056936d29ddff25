#include "policies/import/import.h"
#include "share/base/embedded.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/rules_fixture.h"
#include "tests/unit/unit.h"

#define MODEL "model api.model.test:443"

static int read_link(const char *path, char **text)
{
    *text = text_equal(path, HOME "/keys") ? string_copy(".ssh") : NULL;
    return *text != NULL;
}

static void add_in_force(struct lines *lines)
{
    struct error error;
    struct line like = { .origin = "base", .layer = LAYER_BASE, .shipped = true };
    lines_split(lines, MODEL, strlen(MODEL), &like, &error);
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (text_ends(file->path, "/base.policy"))
            lines_split(lines, file->text, file->size, &like, &error);
}

/* The lines, then the notes after a #; or the error. JSON's double quotes are written as `. */
static char *convert_file(const char *name, const char *json)
{
    AUTO_FREE char *text = strdup(json);
    for (char *at = text; (at = strchr(at, '`'));)
        *at = '"';
    struct policy_env env = { .home = HOME, .workspace = WORK, .read_link = read_link };
    AUTO_LINES struct lines in_force = { 0 };
    add_in_force(&in_force);
    struct import_source source = { name, text,     strlen(text), text_equal(name, "own"),
                                    &env, &in_force };
    AUTO_STRINGS struct string_list lines = { 0 };
    AUTO_STRINGS struct string_list notes = { 0 };
    struct error error;
    if (import_settings(&source, &lines, &notes, &error) < 0)
        return strdup(error.message);
    struct buffer out = { 0 };
    for (size_t i = 0; i < lines.count; i++)
        buffer_add_format(&out, "%s\n", lines.items[i]);
    for (size_t i = 0; i < notes.count; i++)
        buffer_add_format(&out, "# %s\n", notes.items[i]);
    return buffer_take(&out);
}

static void expect_file(const char *name, const char *json, const char *start, const char *later)
{
    AUTO_FREE char *text = convert_file(name, json);
    if (!text_starts(text, start) || !strstr(text, later))
        fail_msg("%s", text);
}

static void expect(const char *json, const char *start, const char *later)
{
    expect_file("f", json, start, later);
}

/* Decides a request under the imported lines and those in force. */
static void expect_verdict(const char *json, enum kind kind, const char *target,
                           enum verdict verdict)
{
    AUTO_FREE char *lines = convert_file("f", json);
    AUTO_FREE char *text = string_format("%s" MODEL, lines);
    AUTO_POLICY struct policy *policy = fixture_with_base(text);
    struct request *request =
        kind == KIND_EXEC ? fixture_command(target) : fixture_request(kind, target);
    enum verdict got = policy_decide(policy, request).verdict;
    request_free(request);
    if (got != verdict)
        fail_msg("%s %s %s under:\n%s", verdict_name(got), kind_name(kind), target, lines);
}

#define CLAUDE(verdict, rule) "{`permissions`: {`" verdict "`: [`" rule "`]}}"

static void claude_code(void **state)
{
    expect("{`permissions`: {`deny`: [`Read(/.env)`, `Read(*.pem)`, `Bash(curl *)`, `WebSearch`],"
           "`ask`: [`Edit(//etc/**)`], `additionalDirectories`: [`../docs/`],"
           "`allow`: [`Bash(npm run test:*)`, `Bash(make)`, `Bash(a && b)`, `Edit(/src/**/*.ts)`,"
           "`Read(~/my notes)`, `WebFetch(domain:example.com)`, `Bash(make)`]},"
           "`sandbox`: {`network`: {`allowedDomains`: [`*.example.org`]}}}",
           "deny read $WORKSPACE/.env\ndeny read $WORKSPACE/**/*.pem\ndeny exec curl\n"
           "ask write /etc\nallow exec npm run test ...\nallow exec make\n"
           "allow write $WORKSPACE/src/**/*.ts\nallow read ~/'my notes'\n"
           "allow connect example.com:443\nallow write $WORKSPACE/../docs\n"
           "allow connect *.example.org\n# not carried over: deny WebSearch",
           "# not carried over: allow Bash(a && b)");
}

static void claudes_guards_hold_as_deep_as_they_do_there(void **state)
{
    static const struct {
        const char *json, *path;
        enum verdict verdict;
    } cases[] = {
        { CLAUDE("deny", "Read(secrets/**)"), "/a/b/secrets/x", VERDICT_DENY },
        { CLAUDE("deny", "Read(./secrets/**)"), "/a/secrets/x", VERDICT_DENY },
        { CLAUDE("ask", "Read(secrets/**)"), "/a/secrets/x", VERDICT_ASK },
        { CLAUDE("deny", "Read(./.env)"), "/a/.env", VERDICT_DENY },
        { CLAUDE("deny", "Read(./.env)"), "/.env", VERDICT_DENY },
        { CLAUDE("deny", "Read(/secrets/**)"), "/a/secrets/x", VERDICT_ALLOW },
        { CLAUDE("deny", "Read(a/secrets/**)"), "/b/a/secrets/x", VERDICT_ALLOW },
        { CLAUDE("deny", "Read(id_?sa)"), "/a/id_rsa", VERDICT_DENY },
        { CLAUDE("deny", "Read([Ss]ecret)"), "/Secret", VERDICT_DENY },
        { CLAUDE("deny", "Read(**.key)"), "/a/b.key", VERDICT_DENY },
        { CLAUDE("deny", "Read(app/\\\\[id\\\\])"), "/app/[id]", VERDICT_DENY },
        { CLAUDE("deny", "Read(app/\\\\[id\\\\])"), "/app/i", VERDICT_ALLOW },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *path = string_format(WORK "%s", cases[i].path);
        expect_verdict(cases[i].json, KIND_READ, path, cases[i].verdict);
    }
    expect(CLAUDE("allow", "Edit(src/**)"), "allow write $WORKSPACE/src\n#", "every program");
    expect(CLAUDE("allow", "Read(~/a?)"), "# not carried over", "only * and **");
    expect(CLAUDE("allow", "Write(~/a)"), "# not carried over", "ignores it too");
    expect(CLAUDE("allow", "Edit(//tmp/**)"), "# not carried over", "temporary folder");
}

static void claudes_commands_are_matched_as_programs_see_them(void **state)
{
    expect_verdict(CLAUDE("deny", "Bash(rm -rf ~)"), KIND_EXEC, "rm -rf " HOME, VERDICT_DENY);
    expect_verdict(CLAUDE("deny", "Bash(rm -rf ~/*)"), KIND_EXEC, "rm -rf " HOME "/a",
                   VERDICT_DENY);
    expect(CLAUDE("deny", "Bash(eval:*)"), "deny exec eval\n", "not hold for the shell's built-in");
}

static void a_fetch_rule_opens_one_port_and_spares_the_model(void **state)
{
    const char *json = CLAUDE("allow", "WebFetch(domain:a.test)");
    expect_verdict(json, KIND_CONNECT, "a.test:443", VERDICT_ALLOW);
    expect_verdict(json, KIND_CONNECT, "a.test:22", VERDICT_ASK);
    json = CLAUDE("deny", "WebFetch(domain:*)");
    expect_verdict(json, KIND_CONNECT, "a.test:443", VERDICT_DENY);
    expect_verdict(json, KIND_CONNECT, "api.model.test:443", VERDICT_ALLOW);
    json = CLAUDE("deny", "WebFetch(domain:*.model.test)");
    expect_verdict(json, KIND_CONNECT, "api.model.test:443", VERDICT_ALLOW);
    expect(json, "ask connect *.model.test\n", "a deny would block the model");
    expect(CLAUDE("allow", "WebFetch(domain:a.*)"), "# not carried over", "dots");
    expect("{`network`: {`allowedDomains`: [`/run/a.sock`]}}", "# not carried over", "not a host");
}

static void no_allow_overrides_an_ask_in_silence(void **state)
{
    const char *json = "{`permissions`: {`ask`: [`Bash(make:*)`, `Read(~/a)`, "
                       "`WebFetch(domain:*.test)`], `allow`: [`Bash(make all)`, `Read(~/a/b)`, "
                       "`WebFetch(domain:a.test)`, `Read(~/c)`]}}";
    expect_verdict(json, KIND_EXEC, "make all", VERDICT_ASK);
    expect_verdict(json, KIND_READ, HOME "/a/b", VERDICT_ASK);
    expect_verdict(json, KIND_CONNECT, "a.test:443", VERDICT_ASK);
    expect_verdict(json, KIND_READ, HOME "/c", VERDICT_ALLOW);
    expect(json, "", "allow Bash(make all) (ask Bash(make:*) wins over it)");
    expect(CLAUDE("allow", "Read(~/.ssh/**)"), "#", "would lift the guard `ask read ~/.ssh`");
    expect(CLAUDE("allow", "Read(~/keys)"), "#", "would lift the guard `ask read ~/.ssh`");
    expect(CLAUDE("allow", "Bash(git push:*)"), "allow exec git push ...\n", "lifts the guard");
    expect(CLAUDE("ask", "Edit(**)"), "ask write $WORKSPACE\n", "`allow write $WORKSPACE` (base)");
}

static void claudes_other_settings(void **state)
{
    expect("{`enabledPlugins`: {}}", "# not carried over: enabledPlugins (it is left to", "");
    expect_file(".claude/settings.local.json", "{`new`: 1}", "# not carried over: new", "");
    expect("{`env`: {`A`: `b c`, `MAX_TOKENS`: `9`, `MY_TOKEN`: `abc`,"
           "`ANTHROPIC_BASE_URL`: `https://m.test/v1`}}",
           "model https://m.test/v1\nenv A='b c'\nenv MAX_TOKENS=9\n"
           "env ANTHROPIC_BASE_URL=https://m.test/v1\n#",
           "env.MY_TOKEN (a credential");
    const char *json =
        "{`env`: {`D`: `x`}, `sandbox`: {`credentials`: {`files`: [{`path`: `~/.k`, `mode`: "
        "`deny`}],"
        "`envVars`: [{`name`: `T`, `mode`: `mask`, `injectHosts`: [`*.a.test`]},"
        "{`name`: `U`, `mode`: `mask`, `injectHosts`: [`a.test`, `--command`, `id`]},"
        "{`name`: `D`, `mode`: `deny`}]}}}";
    expect_file("own", json, "deny read ~/.k\nsecret T *.a.test\n#", "envVars D has no line");
    expect(json, "deny read ~/.k\n#", "add `secret T *.a.test` if");
}

static void srt(void **state)
{
    expect("{`filesystem`: {`denyRead`: [`~/.ssh`, `/home`], `allowRead`: [`.`],"
           "`allowWrite`: [`src/`, `/tmp`, `~/*`], `denyWrite`: [`.env`, `f[0-9]`]},"
           "`network`: {`deniedDomains`: [`*:22`], `allowLocalBinding`: true,"
           "`allowUnixSockets`: [`/var/run/docker.sock`]}}",
           "allow read $WORKSPACE\ndeny read ~/.ssh\nask read /home\nallow write $WORKSPACE/src\n"
           "deny write $WORKSPACE/.env\ndeny write $WORKSPACE/f[0-9]\ndeny connect *:22\n#",
           "docker.sock (on Linux, srt ignores it too");
}

static void devcontainer(void **state)
{
    expect("\xef\xbb\xbf// note\r\n{`image`: `x`, /* note */ `forwardPorts`: [3000, `db:5432`,],"
           "`containerEnv`: {`A`: `b c\\nallow read /`, `B`: `b\\nc`, `T`: `${localEnv:T}`,"
           "`U`: `${localEnv:V}/x`},"
           "`appPort`: `8000:80`, `hostRequirements`: {`cpus`: 2, `memory`: `4gb`},"
           "`mounts`: [`src=${localEnv:HOME}/d,target=/d,type=bind,readonly`,"
           "{`source`: `/srv`, `type`: `bind`}, `source=v,target=/v,type=volume`]} // end",
           "env B=$'b\\nc'\nenv T\noptional env U=${V}/x\npublish 3000\n"
           "publish 8000:80\nallow read ${HOME}/d\nallow write /srv\ndeny write ${HOME}/d\n"
           "limit cpu 2\nlimit memory 4gb\n#",
           "# not carried over: image");
}

#define MOUNT(text) "{`mounts`: [`type=bind,target=/t,source=" text "`]}"

static void a_mount_gives_no_more_than_the_container_had(void **state)
{
    expect_verdict(MOUNT("${localEnv:HOME}/.ssh"), KIND_READ, HOME "/.ssh/id", VERDICT_ASK);
    expect_verdict(MOUNT("${localEnv:HOME}/.ssh,ro"), KIND_READ, HOME "/.ssh/id", VERDICT_ASK);
    expect_verdict(MOUNT("${localWorkspaceFolder}/a,readonly"), KIND_WRITE, WORK "/a/b",
                   VERDICT_DENY);
    expect_verdict(MOUNT("${localWorkspaceFolder}/..,readonly"), KIND_WRITE, WORK "/a",
                   VERDICT_ALLOW);
    expect_verdict(MOUNT("/dev/null,readonly"), KIND_WRITE, "/dev/null", VERDICT_ALLOW);
    const char *nested = "{`mounts`: [`type=bind,source=/srv,ro`, `type=bind,source=/srv/out`]}";
    expect_verdict(nested, KIND_WRITE, "/srv/out/a", VERDICT_ALLOW);
    expect_verdict(nested, KIND_WRITE, "/srv/a", VERDICT_ASK);
    expect_verdict("{`workspaceMount`: `source=${localWorkspaceFolder},type=bind,readonly`}",
                   KIND_WRITE, WORK "/a", VERDICT_DENY);
}

static void the_containers_values_and_paths_stay_out(void **state)
{
    expect("{`remoteEnv`: {`A`: `${containerEnv:KEY}`, `B`: `/home/node/.claude`, `C`: `x:/bin`,"
           "`D`: `-I/usr/x`, `E`: `unix:///s`, `F`: `${localEnv:F:/x}`, `G`: `http://a.test/b`,"
           "`H`: `${localEnv:TZ:Europe/Rome}`, `I`: `${containerWorkspaceFolder}/i`}}",
           "env G=http://a.test/b\nenv H=${TZ:-Europe/Rome}\nenv I=${WORKSPACE}/i\n"
           "# not carried over: remoteEnv.A (only the container has ${containerEnv:KEY})",
           "remoteEnv.B (it names a path in the container)");
}

static void too_many_asks_and_allows_together_are_refused(void **state)
{
    AUTO_BUFFER struct buffer rules = { 0 };
    for (int i = 0; i < 5000; i++)
        buffer_add_format(&rules, "`Bash(a -%d)`,", i);
    AUTO_FREE char *json =
        string_format("{`permissions`: {`ask`: [%s], `allow`: [%s]}}", rules.data, rules.data);
    expect(json, "f:1: 5000 asks times 5000 allows is over the limit", "");
}

static void faults_name_their_line(void **state)
{
    expect("{\n`permissions`: {\n`allow` [] }}", "f:3: bad JSON", "");
    expect("{\n`permissions`: {\n`allow`: `Bash` }}", "f:3: \"allow\" must be a list", "");
    expect("{`network`: {}}\n}", "f:2: bad JSON", "");
    expect("{`name`: 1}", "f:1: these are not", "");
    expect("", "f:1: bad JSON", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(claude_code),
        cmocka_unit_test(claudes_guards_hold_as_deep_as_they_do_there),
        cmocka_unit_test(claudes_commands_are_matched_as_programs_see_them),
        cmocka_unit_test(a_fetch_rule_opens_one_port_and_spares_the_model),
        cmocka_unit_test(no_allow_overrides_an_ask_in_silence),
        cmocka_unit_test(claudes_other_settings),
        cmocka_unit_test(srt),
        cmocka_unit_test(devcontainer),
        cmocka_unit_test(a_mount_gives_no_more_than_the_container_had),
        cmocka_unit_test(the_containers_values_and_paths_stay_out),
        cmocka_unit_test(too_many_asks_and_allows_together_are_refused),
        cmocka_unit_test(faults_name_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
