#include "policies/content/document.h"
#include "policies/content/harmless.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/unit.h"

#define CLAUDE "/h/.claude.json"
#define CODEX "/h/.codex/config.toml"

/* Double quotes are written as `. */
static struct buffer quoted(const char *text)
{
    struct buffer out = { 0 };
    for (; *text; text++)
        buffer_add_byte(&out, *text == '`' ? '"' : *text);
    return out;
}

static void expect_with(bool harmless, const char *path, const char *earlier, const char *before,
                        const char *after)
{
    struct buffer texts[] = { quoted(before), quoted(earlier), quoted(after) };
    struct content_change change = { file_format_of(path), path, "/w", "/main/.git", texts, 2,
                                     .content = &texts[2] };
    if (change_is_harmless(&change, NULL) != harmless)
        fail_msg("should be %s:\n%s\n=>\n%s", harmless ? "harmless" : "asked about", before, after);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_release(&texts[i]);
}

static void expect(bool harmless, const char *path, const char *before, const char *after)
{
    expect_with(harmless, path, "", before, after);
}

#define SERVER "`mcpServers`:{`a`:{`command`:`a`,`args`:[`1`,`2`]}}"

static void expect_in_claude(bool harmless, const char *members)
{
    AUTO_FREE char *after = string_format("{" SERVER ",%s}", members);
    expect(harmless, CLAUDE, "{" SERVER "}", after);
}

static void claude_keeps_its_records(void **state)
{
    static const char *const members[] = {
        "`numStartups`:2,`firstStartTime`:`2026-01-01T10:00:00.076Z`,`userID`:`0ce`,`machineID`:`"
        "e5`",
        "`hasCompletedOnboarding`:true,`theme`:`dark`,`tipsHistory`:{`memory-command`:1}",
        "`oauthAccount`:{`displayName`:`Zo\xc3\xab \\ud83d "
        "D`},`customApiKeyResponses`:{`approved`:[`x`]}",
        "`cachedFeatureFlags`:{`a`:{`text`:`any / text`}},`pluginUsage`:{`a@b`:{`usageCount`:0}}",
        "`hasSeenNextYearsNotice`:true,`remoteControlUpsellSeenCount`:3",
        "`githubRepoPaths`:{`a/b`:[`/w`]}",
        "`projects`:{`/w`:{`allowedTools`:[],`mcpServers`:{},`hasTrustDialogAccepted`:true,"
        "`hasClaudeMdExternalIncludesApproved`:false,`lastCost`:1.5e-3,`lastTotalInputTokens`:6,"
        "`activeWorktreeSession`:{`worktreePath`:`/w/.claude/worktrees/a`,`worktreeBranch`:`a/"
        "b`}}}",
        "`projects`:{`/main`:{`hasTrustDialogAccepted`:true},`/other`:{`lastSessionId`:`12-a`}}",
    };
    for (size_t i = 0; i < COUNT_OF(members); i++)
        expect_in_claude(true, members[i]);
    expect(true, CLAUDE, "", "{`numStartups`:1}");
    expect(true, CLAUDE, "{`primaryApiKey`:`a`,`oauthAccount`:{`a`:1}}", "{}");
    expect(true, CLAUDE, "{" SERVER "}",
           "{`mcpServers`:{`\\u0061`:{`args`:[`1`,`2`],`command`:`a`}}}\n");
    expect(true, CLAUDE, "{`githubRepoPaths`:{`a`:[`/x`]}}",
           "{`githubRepoPaths`:{`a`:[`/w`,`/x`]}}");
    expect_with(true, CLAUDE, "{" SERVER "}", "{}", "{" SERVER "}");
}

static void claude_asks_about_the_rest(void **state)
{
    static const char *const members[] = {
        "`env`:{`A`:`1`}",
        "`primaryApiKey`:`a`",
        "`bypassPermissionsModeAccepted`:true",
        "`remoteControlAtStartup`:1",
        "`remoteDialogSeen`:true",
        "`nextYearsSwitch`:true",
        "`trustAcceptedAt`:1",
        "`cachedMCPServers`:{`a`:1}",
        "`lastEditor`:`/w/planted`",
        "`cachedFlags`:{`__proto__`:{`a`:1}}",
        "`hasTrustDialogAccepted`:true",
        "`githubRepoPaths`:{`a/b`:[`/other`]}",
        "`projects`:{`/`:{`hasTrustDialogAccepted`:true}}",
        "`projects`:{`/w/../other`:{`hasTrustDialogAccepted`:true}}",
        "`projects`:{`/w`:{`allowedTools`:[`Bash`]}}",
        "`projects`:{`/w`:{`enabledMcpjsonServers`:[`a`]}}",
        "`projects`:{`/w`:{`hasClaudeMdExternalIncludesApproved`:true}}",
        "`projects`:{`/w`:{`activeWorktreeSession`:{`worktreePath`:`/h`}}}",
        "`projects`:{`/w`:{`mcpServers`:{`a`:{}}}}",
        "`projects`:[]",
        "`mcp\\u0053ervers`:{}",
        "`numStartups`:1,`numStartups`:2",
        "`numStartups`:01",
        "`numStartups`:1,",
        "`numStartups`:1/**/",
        "`cachedA`:`\\x41`",
        "`cachedA`:`\xc0\x80`",
        "`cachedA`:`\n`",
        "`numStartups`:1}{",
    };
    for (size_t i = 0; i < COUNT_OF(members); i++)
        expect_in_claude(false, members[i]);
    expect(false, CLAUDE, "{" SERVER "}", "{}");
    expect(false, CLAUDE, "{" SERVER "}", "{`mcpServers`:{`a`:{`command`:`a`,`args`:[`2`,`1`]}}}");
    expect(false, CLAUDE, "{" SERVER "}",
           "{`mcpServers`:{`a`:{`command`:`a\\u0000b`,`args`:[`1`,`2`]}}}");
    expect(false, CLAUDE, "{`projects`:{`/w`:{`disabledMcpjsonServers`:[`a`]}}}", "{}");
    expect(false, CLAUDE, "{", "{}");
    expect(false, CLAUDE, "{}", "");
}

#define CODEX_SETTINGS                                                                             \
    "notify = ['a', # why\n `b`,\n]\nwhen = 1979-05-27 07:32:00Z\ntext = ```\n[x]\\\n  ````\n"     \
    "[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ncommand = '''a'''\n[mcp_servers]\na = { b.c = 1 }\n"

static void expect_in_codex(bool harmless, const char *first, const char *last)
{
    AUTO_FREE char *after = string_format("%s\n" CODEX_SETTINGS "%s", first, last);
    expect(harmless, CODEX, CODEX_SETTINGS, after);
}

static void codex(void **state)
{
    expect_in_codex(true, "model = `gpt-6.2`\r\nmodel_reasoning_effort = 'low' # c", "");
    expect_in_codex(true, "", "[projects.`/w`]\ntrust_level = `trusted`\n");
    expect_in_codex(true, "projects = { '/main' = { trust_level = `trusted` } }", "");
    expect_in_codex(
        true, "", "[tui]\ntheme = `a`\nsome_done = true\n[tui.model_availability_nux]\n`a.b` = 1");
    expect_in_codex(true, "", "[notice.model_migrations]\na = `b`\n[profiles.p]\nmodel = `a`");
    expect(true, CODEX, "", "model = `a`\n");

    expect_in_codex(false, "model_provider = `a`", "");
    expect_in_codex(false, "Model = `a`", "");
    expect_in_codex(false, "model = `a`\nmodel = `b`", "");
    expect_in_codex(false, "model = `a` approval_policy = `never`", "");
    expect_in_codex(false, "# c\rapproval_policy = `never`", "");
    expect_in_codex(false, "", "model = `a`");
    expect_in_codex(false, "", "[[hooks.Stop.hooks]]\ncommand = 'b'");
    expect_in_codex(false, "", "[projects.`/`]\ntrust_level = `trusted`");
    expect_in_codex(false, "", "[projects.`/w`]\nother = 1");
    expect_in_codex(false, "", "[tui]\nstatus_line_provider = { command = `a` }");
    expect_in_codex(false, "", "[profiles.p]\nsandbox_mode = `a`");
    expect(false, CODEX, CODEX_SETTINGS, "");
    expect(false, CODEX, "projects.'/w'.trust_level = 'untrusted'",
           "projects.'/w'.trust_level = 'trusted'");
}

static void expect_parsed(enum document_syntax syntax, const char *text, const char *expected)
{
    AUTO_BUFFER struct buffer source = quoted(text);
    AUTO_DOCUMENT struct document document = { 0 };
    assert_true(document_parse(&source, syntax, &document));
    assert_string_equal(node_string(node_member(&document.root, "a")), expected);
}

static void strings(void **state)
{
    expect_parsed(SYNTAX_JSON, "\xef\xbb\xbf{`a`:`\\ud83d\\ude00\\u00e9\\/\\n`}",
                  "\xf0\x9f\x98\x80\xc3\xa9/\n");
    expect_parsed(SYNTAX_LOOSE_JSON, "// c\n{`a`:`1`, /* c */ `a`:`//\xff`,}", "//\xff");
    expect_parsed(SYNTAX_TOML, "a = ```\nx\\\n  y`\\`````", "xy\"\"\"");
    expect_parsed(SYNTAX_TOML, "'a' = 'x\\'", "x\\");
    expect_parsed(SYNTAX_TOML, "a = `\\U0001F600`", "\xf0\x9f\x98\x80");
}

static void deep_nesting_is_refused(void **state)
{
    AUTO_BUFFER struct buffer arrays = { 0 }, keys = { 0 };
    for (int i = 0; i < 200000; i++) {
        buffer_add_text(&arrays, "[");
        buffer_add_text(&keys, "a.");
    }
    expect(false, CLAUDE, "", arrays.data);
    expect(false, CODEX, "", keys.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(claude_keeps_its_records),
        cmocka_unit_test(claude_asks_about_the_rest),
        cmocka_unit_test(codex),
        cmocka_unit_test(strings),
        cmocka_unit_test(deep_nesting_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
