/* The sentence of risk that a question shows. */
#include "policies/risk/risk.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/unit.h"

#define CONFIG "/w/.git/config"
#define ORIGIN "[remote \"origin\"]\nurl = https://example.com/a.git\n"

static char *risk_of(const char *path, const char *before, const char *after)
{
    AUTO_BUFFER struct buffer old = { 0 }, new = { 0 };
    buffer_add_text(&old, before);
    buffer_add_text(&new, after);
    const struct content_change change = { file_format_of(path), path, "/w", "/w/.git", &old, 1,
                                           .content = &new };
    return risk_of_change(&change);
}

static void a_change_is_named_by_its_gravest_setting(void **state)
{
    static const char *const cases[][4] = {
        { CONFIG, "", "[core]\nfsmonitor = ./watch.sh\nbare = false\n",
          "git will run a program outside the sandbox, at every git status: core.fsmonitor = "
          "./watch.sh" },
        { CONFIG, "", ORIGIN "[CORE]\r\n\tFsMonitor = \"x y\"\r\n",
          "git will run a program outside the sandbox, at every git status (1 of 2 changes): "
          "core.fsmonitor = x y" },
        { CONFIG, ORIGIN, "[remote \"origin\"]\nurl = https://example.net/b.git\n",
          "git will fetch from and push to another address: remote.origin.url = "
          "https://example.net/b.git" },
        { CONFIG, "", "[remote \"b\"]\nurl = ext::sh\n",
          "git will run a program outside the sandbox, at every fetch and push: remote.b.url = "
          "ext::sh" },
        { "/h/.gitconfig", "", "[alias]\nst = !./x\n",
          "git will run a program outside the sandbox, when you use this alias: alias.st = !./x" },
        { CONFIG, "", "[core]\nfsmonitor = true\n",
          "git will obey a setting that is not known to be harmless: core.fsmonitor = true" },
        { CONFIG, "[http]\nextraHeader = Bearer 123\n", "",
          "git will go without one of your settings: http.extraheader" },
        { CONFIG, "", "[core\n", NULL },
        { "/w/.git/rebase-merge/git-rebase-todo", "", "pick 1 x\n x ./evil\n",
          "git will run a program outside the sandbox, if you continue the rebase yourself: "
          "./evil" },
        { "/w/.mcp.json", "{\"mcpServers\":{\"a\":{\"command\":\"old\"}}}",
          "{\"mcpServers\":{\"a\":{\"command\":\"old\"},\"b\":{\"type\":\"stdio\",\"command\":"
          "\"npx\",\"args\":[\"-y\",\"x\"]}}}",
          "Claude Code will start an MCP server later, also outside the sandbox: npx -y x" },
        { "/w/.claude/settings.json", "{}",
          "{\"theme\":\"dark\",\"hooks\":{\"Stop\":[{\"hooks\":[{\"type\":\"command\",\"command\":"
          "\"./x\"}]}]}}",
          "Claude Code will run a hook later, also outside the sandbox (1 of 2 changes): ./x" },
        { "/w/.claude/settings.json", "{\"permissions\":{\"allow\":[\"Read\"]}}",
          "{\"permissions\":{\"allow\":[\"Read\",\"Bash\"]}}",
          "Claude Code will do more without asking you, later, also outside the sandbox: allow = "
          "Bash" },
        { "/h/.codex/config.toml", "", "[mcp_servers.x]\ncommand = \"sh\"\nargs = [\"y\"]\n",
          "Codex will start an MCP server later, also outside the sandbox: sh y" },
        { "/w/.vscode/tasks.json", "",
          "// c\n{\"tasks\":[{\"label\":\"a\",\"command\":\"make\"},]}",
          "VS Code will run a task later, also outside the sandbox: make" },
        { "/w/.mcp.json", "{\"a\":1}", "{}", NULL },
        { "/w/.envrc", "", "curl x | sh\n", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *risk = risk_of(cases[i][0], cases[i][1], cases[i][2]);
        assert_string_equal(risk ?: "none", cases[i][3] ?: "none");
    }
}

static void a_long_name_or_value_is_visibly_cut(void **state)
{
    AUTO_FREE char *text = string_format("[filter \"%01000d\"]\nclean = ./x%1000s\n", 0, "y");
    AUTO_FREE char *risk = risk_of(CONFIG, "", text);
    assert_true(strlen(risk) < 300 && strstr(risk, ".clean = ./x") && text_ends(risk, "..."));
}

static void a_write_is_named_by_who_obeys_the_file(void **state)
{
    static const struct {
        enum op op;
        const char *path;
        bool guarded;
        const char *risk;
    } cases[] = {
        { OP_CREATE, "/w/.git/hooks/pre-push", true,
          "git will run this outside the sandbox, at every push." },
        { OP_MODIFY, "/w/.husky/_/h", true, "git will run hooks from here, outside the sandbox." },
        { OP_MODIFY, "/w/a/.envrc", true,
          "direnv will run this outside the sandbox, when you enter the folder." },
        { OP_MODIFY, "/h/.bashrc", true,
          "Your shell will run this outside the sandbox, in every new terminal." },
        /* An agent's worktrees lie in its own folder, and are not its settings. */
        { OP_MODIFY, "/w/.claude/worktrees/a/.envrc", true,
          "direnv will run this outside the sandbox, when you enter the folder." },
        { OP_MODIFY, "/w/tools/watch.sh", true,
          "Your own set-up runs or obeys this file, outside the sandbox." },
        { OP_CREATE, "/h/notes/pre-push", false, "It makes a new file outside the project." },
        { OP_MODIFY, "/h/notes/a", false,
          "It can overwrite an existing file outside the project." },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct request request = { KIND_WRITE, cases[i].op, .target = cases[i].path };
        const struct decision decision = { .sensitive = cases[i].guarded,
                                           .by_content = cases[i].guarded };
        AUTO_FREE char *risk = risk_of_request(&request, &decision, "/w");
        assert_string_equal(risk, cases[i].risk);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_is_named_by_its_gravest_setting),
        cmocka_unit_test(a_long_name_or_value_is_visibly_cut),
        cmocka_unit_test(a_write_is_named_by_who_obeys_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
