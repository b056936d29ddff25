#include "policies/content/harmless.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/unit.h"

#define CONFIG "/w/.git/config"
#define CORE "[core]\n\trepositoryformatversion = 0\n\tbare = false\n"
#define ORIGIN "[remote \"origin\"]\n\turl = https://example.com/a.git\n"
#define PLAIN CORE ORIGIN

static struct buffer view(const char *text)
{
    return (struct buffer){ .data = *text ? (char *)text : NULL, .length = strlen(text) };
}

/* The hook folders joined by spaces, or NULL if the change is not harmless. */
static char *judge(const char *path, const char *common, const char *earlier, const char *before,
                   struct buffer after)
{
    struct buffer bases[] = { view(before), view(earlier) };
    struct content_change change = { file_format_of(path), path, "/w", common, bases, 2,
                                     .content = &after };
    AUTO_STRINGS struct string_list folders = { 0 };
    if (change_is_harmless(&change, &folders))
        return shell_join(&folders);
    assert_int_equal(folders.count, 0);
    return NULL;
}

static void expect_with(bool harmless, const char *path, const char *earlier, const char *before,
                        const char *after)
{
    AUTO_FREE char *folders = judge(path, "/w/.git", earlier, before, view(after));
    if (!text_equal(folders, harmless ? "" : NULL))
        fail_msg("%s should be %s:\n%s\n=>\n%s", path, harmless ? "harmless" : "asked about",
                 before, after);
}

static void expect(bool harmless, const char *path, const char *before, const char *after)
{
    expect_with(harmless, path, "", before, after);
}

static void expect_added(bool harmless, const char *lines)
{
    AUTO_FREE char *after = string_format(PLAIN "%s\n", lines);
    expect(harmless, CONFIG, PLAIN, after);
}

static void listed_keys_pass(void **state)
{
    static const char *const additions[] = {
        "[user]\n\tname = Zo\xc3\xab O'Dev\n\temail = dev@example.com",
        "[USER] Name = \"a ; b\" # comment\r",
        "[pull]\nrebase = true",
        "\tfetch = +refs/heads/*:refs/remotes/origin/*\n\tgh-resolved = base",
        "[lfs \"https://example.com/a.git/info/lfs\"]\naccess = basic\nlocksverify = false",
        "[branch \"fix/a.b\"]\nremote = origin\nmerge = refs/heads/a\ngh-merge-base = main",
        "[branch \"pr\"]\nremote = https://example.com/a.git\npushRemote = origin",
        "[submodule \"vendor/lib\"]\nurl = git://localhost:9418/lib.git\nactive = true",
        "[extensions]\nworktreeConfig = true\n[core]\nsparseCheckout = true",
    };
    for (size_t i = 0; i < COUNT_OF(additions); i++)
        expect_added(true, additions[i]);
    expect(true, CONFIG, "", PLAIN);
    expect(true, CONFIG, PLAIN "[user]\nname = a\n", "\xef\xbb\xbf[user]\nname = b\n" PLAIN);
}

static void all_else_is_asked_about(void **state)
{
    static const char *const additions[] = {
        "[core]\nfsmonitor = x",
        "[Core] FSMonitor = x",
        "[core]\nworktree = /w/sub",
        "[include]\npath = x",
        "[alias]\nst = status",
        "[never]\nheard = true",
        "[url \"https://example.org/\"]\ninsteadOf = https://example.com/",
        "\turl = https://example.org/second.git",
        "\tpushurl = https://example.org/a.git",
        "\tuploadpack = x",
        "\tmirror = true",
        "\tfetch = +refs/heads/*:refs/heads/*",
        "[remote]\npushDefault = origin",
        "[remote \"https://example.com/b\"]\nurl = https://example.org/b",
        "[remote \"--upload-pack=x\"]\nurl = https://example.org/b",
        "[remote.Origin]\nurl = https://example.org/b",
        "[remote \"or\\igin\"]\nurl = https://example.org/b",
        "[branch \"a\"]\nremote = helper::x",
        "[branch \"a\"]\nmergeoptions = -s x",
        "[submodule \"a\"]\nupdate = !x",
        "[user \"a\"]\nname = a",
        "[user]\nname = a\\\n[core] fsmonitor = x",
        "[user]\nname = a # \\\n[core] fsmonitor = x",
        "[user]\nname = a\\q",
        "[user]\nname = \"a",
        "[user]\nname = a\tb",
        "[user]\nname",
        "# \r[core] fsmonitor = x",
        "[user",
    };
    for (size_t i = 0; i < COUNT_OF(additions); i++)
        expect_added(false, additions[i]);
    static const char nul[] = PLAIN "#\0\n[core]\nfsmonitor = x\n";
    assert_null(judge(CONFIG, NULL, "", PLAIN, (struct buffer){ (char *)nul, sizeof nul - 1, 0 }));
}

static void expect_url(bool harmless, const char *url)
{
    AUTO_FREE char *lines = string_format("[remote \"new\"]\nurl = \"%s\"", url);
    expect_added(harmless, lines);
}

static void urls(void **state)
{
    static const char *const plain[] = {
        "https://u:p%40@example.com/a",
        "http://[::1]:80/a",
        "ssh://git@example.com:22/~u/a",
        "git@example.com:a/b.git",
        "file:///srv/a",
        "/srv/a b",
        "../a",
        "./a:b",
    };
    static const char *const others[] = {
        "ext::sh -c x",
        "fd::3",
        "s3://bucket/a",
        "HTTPS://example.com/a",
        "-oProxyCommand=x",
        "ssh://-oProxyCommand=x/a",
        "ssh://%2doX/a",
        "ssh://`x`/a",
        "u@-x:a",
        "host:-a",
        "https://example.com/%0ahost=x",
        "/srv/a\\n",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        expect_url(true, plain[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        expect_url(false, others[i]);
    expect(false, "/w/.git/config.worktree", "", ORIGIN);
}

#define OTHER_ORIGIN "[remote \"origin\"]\n\turl = https://example.org/a.git\n"
#define SPECIAL "url = s3://a\npushurl = nowhere\n"

static void removing_and_renaming(void **state)
{
    expect(true, CONFIG, PLAIN "[remote \"a\"]\n" SPECIAL, PLAIN);
    expect(false, CONFIG, PLAIN, CORE);
    expect_with(true, CONFIG, CORE, PLAIN, CORE);
    expect(false, CONFIG, PLAIN "pushurl = nowhere\n", PLAIN);
    expect(false, CONFIG, PLAIN, CORE OTHER_ORIGIN);
    expect_with(false, CONFIG, PLAIN, CORE, CORE OTHER_ORIGIN);
    expect_with(true, CONFIG, PLAIN, CORE, PLAIN);
    expect(true, CONFIG, "[remote \"a\"]\n" SPECIAL, "[remote \"b\"]\n" SPECIAL);
    expect(false, CONFIG, "[remote \"a\"]\n" SPECIAL, "[remote \"b\"]\nurl = s3://a\n");
    expect(true, CONFIG, ORIGIN "[remote]\npushDefault = a\n",
           ORIGIN "[remote]\npushDefault = origin\n");
    expect(false, CONFIG, ORIGIN "[remote]\npushDefault = origin\n",
           ORIGIN "[remote]\npushDefault = a\n");

    expect(true, CONFIG, CORE "fsmonitor = x\n", CORE);
    expect(false, CONFIG, CORE, "");
    expect_with(false, CONFIG, CORE, CORE "hooksPath = h\n", CORE);
    expect(false, CONFIG, "[include]\npath = a\npath = b\n", "[include]\npath = b\npath = a\n");
    expect(false, CONFIG, CORE "pager = a\npager = b\n", CORE "pager = a\npager = b\npager = a\n");
}

#define FORK "[remote \"fork\"]\nurl = https://example.org/a.git\n"
#define TRACKS(branch, remote) "[branch \"" branch "\"]\nremote = " remote "\n"
#define MAIN TRACKS("main", "origin")

static void a_branch_keeps_to_the_first_urls(void **state)
{
    expect_with(false, CONFIG, PLAIN MAIN, PLAIN FORK MAIN, PLAIN FORK TRACKS("main", "fork"));
    expect(false, CONFIG, PLAIN MAIN, PLAIN TRACKS("main", "git@example.org:a.git"));
    expect(false, CONFIG, PLAIN FORK TRACKS("main", "fork"), PLAIN);
    expect(true, CONFIG, PLAIN FORK MAIN, PLAIN FORK TRACKS("main", "fork"));
    expect_with(false, CONFIG, PLAIN MAIN, PLAIN FORK MAIN, PLAIN FORK MAIN TRACKS("new", "fork"));
    expect_with(true, CONFIG, PLAIN MAIN, PLAIN FORK MAIN TRACKS("approved", "fork"),
                PLAIN FORK MAIN TRACKS("approved", "fork") TRACKS("new", "fork"));
    expect_with(true, CONFIG, CORE, CORE FORK, CORE FORK TRACKS("new", "fork"));
    /* A person has allowed the new URL. */
    expect_with(true, CONFIG, PLAIN MAIN, CORE OTHER_ORIGIN MAIN, CORE OTHER_ORIGIN MAIN FORK);
}

static void trusted_keys_stay_and_come_back(void **state)
{
    expect(true, CONFIG, "[alias]\na = b \\\n c\n", "[alias]\na = b \\\n c\n" ORIGIN);
    expect(false, CONFIG, "[alias]\na = b c\n", "[alias]\na = b \\\nc\n");
    expect_with(true, CONFIG, CORE "fsmonitor = x\n", PLAIN, CORE "fsmonitor = x\n" ORIGIN);
    expect_with(false, CONFIG, CORE "fsmonitor = x\n", PLAIN, CORE "fsmonitor = y\n" ORIGIN);
    expect_with(false, CONFIG, "[include]\npath = a\n", "", "[include]\npath = a\n");
}

static void expect_hooks(const char *path, const char *common, const char *before,
                         const char *value, const char *expected)
{
    AUTO_FREE char *after = string_format("%shooksPath = %s\n", before, value);
    AUTO_FREE char *folders = judge(path, common, after, before, view(after));
    if (!text_equal(folders, expected))
        fail_msg("%s gave %s", value, folders ?: "a question");
}

static void hook_folders(void **state)
{
    expect_hooks(CONFIG, "/w/.git", CORE, ".husky/_", "/w/.husky/_");
    expect_hooks("/w/sub/.git/config", "/w/.git", CORE, "../h", "/w/h");
    expect_hooks("/main/.git/config", "/main/.git", CORE, "h", "/w/h /main/h");
    expect_hooks("/w/.git/modules/a/config", NULL, CORE "worktree = ../../../a\n", "h", "/w/a/h");
    expect_hooks("/w/.git/modules/a/config", NULL, CORE, "h", NULL);
    expect_hooks(CONFIG, NULL, CORE, "link/../.husky", NULL);
    expect_hooks(CONFIG, NULL, CORE, "~/h", NULL);
    expect_hooks(CONFIG, NULL, CORE "hooksPath = old\n", "h", NULL);
}

static void work_trees_of_submodules(void **state)
{
    const char *path = "/w/.git/modules/a/config";
    expect(true, path, CORE, CORE "worktree = ../../../vendor/a\n");
    expect(true, path, CORE "worktree = ../../../a\n", CORE);
    expect(true, "/w/.git/worktrees/t/modules/a/config", CORE, CORE "worktree = /w/t/a\n");
    expect(false, path, CORE, CORE "worktree = ../../../../a\n");
    expect(false, path, CORE, CORE "worktree = /w\n");
    expect(false, path, CORE, CORE "worktree = ../../hooks\n");
}

static void other_files_named_config(void **state)
{
    expect(true, "/w/bare.git/config", "", PLAIN "fetch = +refs/*:refs/*\nmirror = true\n");
    expect(false, "/w/scripts/config", "", "[user]\nname = $(x)\n");
    expect(false, "/w/.husky/config", "", CORE);
    expect(false, "/w/.git/modules/a/hooks/config", "", CORE);
    expect(false, "/home/u/.ssh/config", "", CORE);
}

static void links(void **state)
{
    expect(true, "/w/vendor/a/.git", "", "gitdir: ../../.git/modules/vendor/a\n");
    expect(true, "/elsewhere/.git", "", "gitdir: /w/.git/worktrees/t\n");
    expect(true, "/w/t/a/.git", "", "gitdir: ../../.git/worktrees/t/modules/a\n");
    expect(true, "/w/in/a/.git", "", "gitdir: ../.git/modules/a");
    static const char *const others[] = {
        "gitdir: ../planted",
        "gitdir: /w/.git",
        "gitdir: /w/.git/modules",
        "gitdir: /w/.git/objects/modules/a",
        "gitdir: /w/.gitx/modules/a",
        "gitdir: /other/.git/modules/a",
        "gitdir: /w/.git/worktrees/t/x",
        "gitdir: /w/link/../.git/modules/a",
        "gitdir: /w/.git/modules/a\nmore",
        "gitdir:  /w/.git/modules/a",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        expect(false, "/w/a/.git", "", others[i]);
    expect(true, "/w/.git/worktrees/t/commondir", "", "../..\n");
    expect(false, "/w/.git/worktrees/t/commondir", "", "../../x\n");
    expect(false, "/w/.git/commondir", "", "../..\n");
    expect(false, "/w/.git/x/worktrees/t/commondir", "", "../..\n");
}

#define PARTIAL "\tpromisor = true\n\tpartialclonefilter = blob:none\n"
#define OTHER "[remote \"other\"]\n\turl = https://example.com/b.git\n"

static void the_project_gets_no_new_source_of_objects(void **state)
{
    expect(true, "/w/nested/.git/config", PLAIN, PLAIN PARTIAL);
    expect(true, CONFIG, PLAIN PARTIAL, PLAIN PARTIAL OTHER);
    expect(true, CONFIG, CORE OTHER PARTIAL,
           CORE "[remote \"renamed\"]\n\turl = https://example.com/b.git\n" PARTIAL);
    expect(false, CONFIG, PLAIN PARTIAL, PLAIN PARTIAL OTHER PARTIAL);
    expect(false, CONFIG, PLAIN OTHER, PLAIN OTHER "[extensions]\npartialClone = other\n");
    expect(false, "/w/.git/config.worktree", "", "[remote \"other\"]\n" PARTIAL);

    const char *alternates = "/w/copy/.git/objects/info/alternates";
    expect(true, alternates, "", "/w/./.git/objects\n");
    expect(false, alternates, "/cache/objects\n", "/w/.git/objects\n");
    expect(false, alternates, "", "/w/.git/objects\n/private/.git/objects\n");
    expect(false, alternates, "", "/w/link/../.git/objects\n");
}

static void stopped_rebases(void **state)
{
    const char *todo = "/w/.git/rebase-merge/git-rebase-todo";
    expect(true, todo, "", "pick abc exec x\n\n# x, exec <command>\nbreak\nu refs/heads/a\n");
    expect(true, todo, "pick a\nexec make\npick b\nexec make\n", "exec make\npick b\nexec make\n");
    expect(false, todo, "exec make test\n", "exec make\n");
    expect(false, todo, "# exec make\n", "exec make\n");
    expect(false, todo, "", "pick a\n \tx\tmake");
    expect(false, todo, "", "future a\n");

    expect(true, "/w/.git/rebase-merge/strategy", "", "ort\n");
    expect(false, "/w/.git/rebase-merge/strategy", "", "planted\n");
    expect(true, "/w/.git/rebase-merge/strategy_opts", "",
           " --ours '--patience' \"find-renames=5\"\n");
    expect(false, "/w/.git/rebase-merge/strategy_opts", "", " --ours --future\n");
    expect(true, "/w/.git/rebase-merge/gpg_sign_opt", "", "-S\n");
    expect(false, "/w/.git/rebase-merge/gpg_sign_opt", "", "-Sa --exec=x\n");
    expect(true, "/w/.git/rebase-apply/apply-opt", "", " '--whitespace=fix' '-p1'\n");
    expect(false, "/w/.git/rebase-apply/apply-opt", "", " '--build-fake-ancestor=/x'\n");

    const char *options = "/w/.git/sequencer/opts";
    expect(true, options, "",
           "[options]\nsignoff = true\nstrategy = ort\nstrategy-option = ours\n");
    expect(false, options, "", "[options]\nstrategy = planted\n");
    expect(true, options, "[options]\nstrategy = mine\n",
           "[options]\nstrategy = mine\nedit = true\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(listed_keys_pass),
        cmocka_unit_test(all_else_is_asked_about),
        cmocka_unit_test(urls),
        cmocka_unit_test(removing_and_renaming),
        cmocka_unit_test(a_branch_keeps_to_the_first_urls),
        cmocka_unit_test(trusted_keys_stay_and_come_back),
        cmocka_unit_test(hook_folders),
        cmocka_unit_test(work_trees_of_submodules),
        cmocka_unit_test(other_files_named_config),
        cmocka_unit_test(links),
        cmocka_unit_test(the_project_gets_no_new_source_of_objects),
        cmocka_unit_test(stopped_rebases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
