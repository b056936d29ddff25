#include "policies/content/named_scripts.h"
#include "share/base/memory.h"
#include "tests/unit/unit.h"

static void note(struct script_search *search, const char *pattern, enum script_use use)
{
    struct buffer *found = search->data;
    buffer_add_format(found, "%s%c%s", found->length ? " " : "", ".!+"[use], pattern);
}

/* Each find is marked: . sourced, ! run, + a package. */
static void check(const char *code, const char *expected)
{
    AUTO_BUFFER struct buffer found = { 0 };
    struct script_search search = { .home = "/h",
                                    .project = "/p",
                                    .cwd = "/p/w",
                                    .environment = (char *[]){ "TOOLS=/t", "WORD=w", NULL },
                                    .found = note,
                                    .data = &found };
    scripts_find(&search, code);
    assert_string_equal(buffer_text(&found), expected);
}

static void sourced_files_are_found_in_every_branch(void **state)
{
    check("if [ -f ~/a ]; then . ~/a; else source \"$HOME/b c\"; fi", "./h/a ./h/b c");
    check("export D=${UNSET:-$TOOLS}/x\r\n[ -s \"$D/a\" ] && \\. \"$D/a\"\r\n", "./t/x/a");
    check("for f in ~/d/*.sh /e; do . $f; done; . $f", ".{/h/d/*.sh,/e}");
    check(". '/a*'", "./a\\*");
}

static void what_is_no_code_or_not_known_is_left_out(void **state)
{
    check("# . /a\necho . /b '; . /c' > /d\ncat <<END\n. /e\nEND\n. /f", "./f");
    check(". $UNSET/a; . /$WORD; . $(dirname /b)/c; . `pwd`/d", "");
}

static void a_script_is_told_from_its_data(void **state)
{
    check("\"$CLAUDE_PROJECT_DIR\"/a.sh src/b.js", "!/p/a.sh");
    check("A=1 env B=2 timeout 5s node --require ./r.js s.js data.js", "!/p/w/./r.js !/p/w/s.js");
    check("jq -r .path | xargs prettier --write src/a.js", "");
    check("npx -y @scope/server /data", "");
    check("python3 -c 'print(1)' a.py", "");
    check("uv --directory /u run s.py", "+/u !/u/s.py");
    check("python -m a.b", "!/p/w/a/b.py !/p/w/a/b/__main__.py");
    check("bash -lc 'cd /c && ./d'; echo $(/e)", "!/c/./d !/e");
    check("$(git rev-parse --show-toplevel)/f", "!/p/f");
}

static void an_argument_stays_one_word(void **state)
{
    AUTO_BUFFER struct buffer code = { 0 };
    scripts_add_argument(&code, "sh");
    scripts_add_argument(&code, "~/a \"b\"; /c");
    check(code.data, "!/h/a \"b\"; /c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sourced_files_are_found_in_every_branch),
        cmocka_unit_test(what_is_no_code_or_not_known_is_left_out),
        cmocka_unit_test(a_script_is_told_from_its_data),
        cmocka_unit_test(an_argument_stays_one_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
