#include "policies/match/shell_unwrap.h"
#include "share/base/memory.h"
#include "tests/unit/unit.h"

#include <string.h>

#define CLAUDE "source /h/.claude/shell-snapshots/snapshot-bash-1.sh 2>/dev/null || true && "
#define CLAUDE_END " < /dev/null && pwd -P >| /tmp/claude-1-cwd"
#define ZSH_OPTIONS                                                                                \
    "\\builtin setopt NO_EXTENDED_GLOB NO_BARE_GLOB_QUAL NO_BRACE_CCL NO_MAGIC_EQUAL_SUBST "       \
    "NO_RC_QUOTES NO_EQUALS"
#define QUIETLY " 2>/dev/null || true && "
#define GEMINI                                                                                     \
    "shopt -u promptvars nullglob extglob nocaseglob dotglob; _bgpids_file=/tmp/g/bgpids.tmp\n(\n" \
    "  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n"
#define GEMINI_END "\n)\n__code=$?\nexit $__code"
#define CODEX                                                                                      \
    "__CODEX_SNAPSHOT_OVERRIDE_0=\"${A-}\"\n\n"                                                    \
    "if . '/h/.codex/shell_snapshots/1.sh' >/dev/null 2>&1; then :; fi\n"
#define CLAUDE_LOGIN                                                                               \
    "${BASH_VERSINFO+false}${ZSH_VERSION+false} || { \\builtin [ \"$PWD\" = "                      \
    "\"${__CLAUDE_CC_RETURN_TO-}\" ] || \\builtin [ ! -d \"${__CLAUDE_CC_RETURN_TO-}\" ] || "      \
    "\\builtin cd -P -- \"$__CLAUDE_CC_RETURN_TO\" >/dev/null || \\builtin exit 126; "             \
    "\\builtin unset -v __CLAUDE_CC_RETURN_TO; }; "                                                \
    "{ { \\builtin echo 0x33 >| /proc/self/coredump_filter; } 2>/dev/null || :; } && "
#define GUARD "/h/.claude/rm-guard/4c"
#define RM_GUARD(tested, run, folder)                                                              \
    "{ { \\builtin test -x " tested " && PATH=\"/bin:${PATH-}\" " run " -f >/dev/null && "         \
    "\\builtin test -x /bin/sh && \\builtin export PATH=" folder "\"${PATH:+:$PATH}\" && "         \
    "\\builtin shopt -s checkhash; } 2>/dev/null || :; } && eval 'ls'" CLAUDE_END

static char *fold(char *shell, char *script)
{
    return shell_unwrap(&(struct string_list){ (char *[]){ shell, "-c", script, NULL }, 3 });
}

static void known_wrappers_fold(void **state)
{
    AUTO_FREE char *claude = fold("/bin/bash", CLAUDE "eval 'echo '\"'\"'a'\"'\"''" CLAUDE_END);
    AUTO_FREE char *gemini = fold("bash", GEMINI "make\nls" GEMINI_END);
    AUTO_FREE char *zsh = fold("/usr/bin/zsh", CLAUDE ZSH_OPTIONS QUIETLY "eval 'ls'" CLAUDE_END);
    AUTO_FREE char *codex = fold("/bin/sh", CODEX "exec '/bin/sh' -c 'ls -l'");
    AUTO_FREE char *login = fold("bash", CLAUDE_LOGIN "eval 'ls'" CLAUDE_END);
    assert_string_equal(login, "ls");
    assert_string_equal(codex, "ls -l");
    assert_string_equal(zsh, "ls");
    assert_string_equal(claude, "echo 'a'");
    assert_string_equal(gemini, "make\nls");
}

static void nothing_else_is_hidden(void **state)
{
    assert_null(fold("./bash", CLAUDE "eval 'ls'" CLAUDE_END));
    assert_null(fold("bash", CLAUDE "rm x && eval 'ls'" CLAUDE_END));
    assert_null(fold("bash", CLAUDE "eval 'ls'$(rm x)" CLAUDE_END));
    assert_null(fold("bash", CLAUDE "eval 'ls'" CLAUDE_END "; rm a-cwd"));
    assert_null(fold("bash", "source x.sh 2>/dev/null || true && eval 'ls'" CLAUDE_END));
    assert_null(fold("bash", GEMINI "ls" GEMINI_END "; rm x"));
    assert_null(fold("zsh", CLAUDE ZSH_OPTIONS " RC_QUOTES" QUIETLY "eval 'ls'" CLAUDE_END));
    assert_null(fold("zsh", CLAUDE ZSH_OPTIONS "; rm x" QUIETLY "eval 'ls'" CLAUDE_END));
    assert_null(fold("sh", CODEX "rm x\nexec '/bin/sh' -c 'ls'"));
    assert_null(fold("sh", CODEX "exec './sh' -c 'ls'"));
    assert_null(fold("sh", CODEX "exec '/bin/sh' -c 'ls' $(rm x)"));
    assert_null(
        fold("sh", CODEX "if . 'x.sh' >/dev/null 2>&1; then :; fi\nexec '/bin/sh' -c 'ls'"));
    assert_null(fold("bash", "ls"));
}

static void only_claudes_own_rm_guard_folds(void **state)
{
    AUTO_FREE char *command = fold("bash", CLAUDE RM_GUARD(GUARD "/rm", GUARD "/rm", GUARD));
    assert_non_null(command);
    assert_string_equal(command, "ls");
    assert_null(fold("bash", CLAUDE RM_GUARD(GUARD "/rm", "./other", GUARD)));
    assert_null(fold("bash", CLAUDE RM_GUARD(GUARD "/rm", GUARD "/rm", "/tmp")));
    assert_null(fold("bash", CLAUDE RM_GUARD("/tmp/rm", "/tmp/rm", "/tmp")));
}

static char *shorten(char *script)
{
    AUTO_STRINGS struct string_list words = { 0 };
    shell_shorten_wrapper(&(struct string_list){ (char *[]){ "sh", "-c", script, NULL }, 3 },
                          &words);
    assert_int_equal(words.count, 3);
    return string_copy(words.items[2]);
}

static void only_codexs_variables_are_left_out(void **state)
{
    AUTO_FREE char *shortened = shorten(CODEX "exec '/bin/sh' -c 'ls\n\nfi\n'");
    AUTO_FREE char *command = fold("sh", shortened);
    assert_string_equal(command, "ls\n\nfi\n");
    assert_null(strstr(shortened, "OVERRIDE"));
    assert_non_null(strstr(shortened, "shell_snapshots/1.sh"));

    AUTO_FREE char *unknown = shorten(CODEX "rm x\nexec '/bin/sh' -c 'ls'");
    assert_string_equal(unknown, CODEX "rm x\nexec '/bin/sh' -c 'ls'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_wrappers_fold),
        cmocka_unit_test(nothing_else_is_hidden),
        cmocka_unit_test(only_claudes_own_rm_guard_folds),
        cmocka_unit_test(only_codexs_variables_are_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
