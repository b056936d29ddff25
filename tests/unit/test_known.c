/* Known versions, with real repositories and the real git job. */
#include "tests/unit/known_fixture.h"
#include "tests/unit/unit.h"

#include "supervisor/helpers/git/reftable.h"
#include "supervisor/known/known_folder.h"

#include <sys/stat.h>

static char *source;

#define shell(script) assert_int_equal(try_shell(script), 0)
#define assert_known(run, ...) assert_true(known_has(run, VERSION(__VA_ARGS__)))
#define assert_unknown(run, ...) assert_false(known_has(run, VERSION(__VA_ARGS__)))
#define is_committed(name, text) has_committed(start_run(), name, text)

static struct known_versions *start_changing(void)
{
    struct known_versions *run = start_run();
    assert_int_equal(known_before_change(run, absolute("file")), 0);
    return run;
}

static void in_a_run(const char *script)
{
    struct known_versions *run = start_changing();
    shell(script);
    finish_run(run);
}

/* What the death of every run does to their locks. */
static void crash(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        AUTO_FREE char *path = realpath(fd_path(fd).text, NULL);
        if (path && text_ends(path, "/lock"))
            close(fd);
    }
}

static int set_up(void **state)
{
    fixture_new_home();
    return 0;
}

static int tear_down(void **state)
{
    fixture_remove_home();
    return fixture.notice_count;
}

static void approval_holds_for_one_path_content_and_mode(void **state)
{
    struct known_versions *live = start_run();
    assert_false(known_has_any(live, absolute(".envrc")));
    known_add(start_run(), VERSION(".envrc", "one"));
    known_add(start_run(), VERSION("../.profile", "two", .executable = true));
    assert_known(live, ".envrc", "one");
    assert_unknown(live, ".envrc", "two");
    assert_unknown(live, "sub/.envrc", "one");
    assert_unknown(live, ".envrc", "one", .executable = true);
    assert_unknown(live, ".envrc", "one", .symlink = true);
    assert_known(live, "../.profile", "two", .executable = true);
    assert_known(live, "../.profile", "two");
    assert_true(known_has_any(live, absolute(".envrc")));
    assert_false(known_is_tracked(live, absolute(".envrc")));

    shell("commit file 1; git worktree add -q ../second; git init -q ../other");
    assert_int_equal(chdir("../second"), 0);
    assert_known(start_run(), ".envrc", "one");
    assert_int_equal(chdir("../other"), 0);
    assert_unknown(start_run(), ".envrc", "one");
}

static void approvals_are_bounded_and_survive_a_torn_line(void **state)
{
    struct known_versions *run = start_run();
    mode_t mask = umask(0777);
    known_add(run, VERSION(".envrc", "oldest"));
    umask(mask);
    shell(
        "cd ~/.local/state/gatehouse/known/*; test $(stat -c %a . approved | tr -d '\\n') = 700600;"
        "yes $(printf %0131d 0) | head -n 4093 >>approved; printf 12ab >>approved");
    known_add(run, VERSION(".envrc", "after the torn line"));
    assert_known(start_run(), ".envrc", "oldest");
    known_add(run, VERSION(".envrc", "newest"));
    assert_unknown(start_run(), ".envrc", "oldest");
    assert_known(start_run(), ".envrc", "after the torn line");
    assert_known(start_run(), ".envrc", "newest");
}

static void history_has_each_version_at_its_path(void **state)
{
    shell("commit .husky/hook old; git switch -qc side; commit .husky/hook side; git tag -am t t;"
          "git switch -q main; git branch -qD side; commit .husky/hook new; commit .script run;"
          "chmod +x .script; ln -s target .link; git add .; git commit -qm modes; rm -r .git/logs");
    struct known_versions *run = start_run();
    assert_true(known_is_tracked(run, absolute(".husky/hook")));
    assert_false(known_is_tracked(run, absolute(".husky")));
    assert_false(known_is_tracked(run, absolute(".husky/hook/below")));
    assert_known(run, ".husky/hook", "old");
    assert_known(run, ".husky/hook", "side");
    assert_known(run, ".husky/hook", "new");
    assert_unknown(run, ".husky/hook", "run");
    assert_unknown(run, ".husky/hook", "new", .executable = true);
    assert_known(run, ".script", "run", .executable = true);
    assert_known(run, ".link", "target", .symlink = true);
    assert_unknown(run, ".link", "target");
    assert_unknown(run, ".script", "run", .symlink = true);
}

static void an_old_version_is_found_on_a_miss(void **state)
{
    shell("commit .envrc old; commit .envrc new; for i in $(seq 300); do "
          "printf 'commit refs/heads/main\\ncommitter T <t> %d +0000\\ndata 0\\n' $((4000000000 + "
          "i));"
          "[ $i != 1 ] || echo from HEAD^0; done | git fast-import --quiet; rm -r .git/logs");
    struct known_versions *run = start_run();
    assert_true(known_is_tracked(run, absolute(".envrc")));
    assert_known(run, ".envrc", "old");
    assert_unknown(run, ".envrc", "never");
    shell("rm -r .git/objects");
    assert_known(run, ".envrc", "old");
}

static void worktrees_and_clones_in_the_workspace_share_versions(void **state)
{
    shell("commit .envrc one; commit hook plain; mkdir -p clone/.git folder .husky/.git");
    struct known_versions *run = start_run();
    known_add(run, VERSION(".mcp.json", "approved"));
    known_add(run, VERSION("clone/.envrc", "another project's"));
    assert_known(run, "clone/.envrc", "one");
    assert_known(run, "clone/.mcp.json", "approved");
    assert_unknown(run, "folder/.envrc", "one");
    assert_unknown(run, ".envrc", "another project's");
    assert_unknown(run, ".husky/hook", "plain");
}

static void a_runs_commit_is_never_trusted(void **state)
{
    shell("commit .envrc good");
    struct known_versions *run = start_changing();
    shell("commit .envrc evil");
    assert_unknown(run, ".envrc", "evil");
    assert_known(run, ".envrc", "good");
    finish_run(run);
    assert_unknown(start_run(), ".envrc", "evil");

    shell("commit .other mine; git switch -qc side main~2; commit .side 1;"
          "git merge -q --no-edit main; git gc -q --prune=now");
    assert_unknown(start_run(), ".envrc", "evil");
    assert_known(start_run(), ".envrc", "good");
    assert_known(start_run(), ".other", "mine");
    shell("commit .envrc later");
    assert_known(start_run(), ".envrc", "later");
}

static void it_stays_untrusted_wherever_the_run_left_it(void **state)
{
    static const char *const hide[] = {
        "git tag -am t t; git reset -q --hard HEAD~; rm .git/ORIG_HEAD; rm -r .git/logs",
        "git tag t; git reset -q --hard HEAD~; git gc -q; rm .git/ORIG_HEAD; rm -r .git/logs",
        "git worktree add -q --detach ../w; git reset -q --hard HEAD~; rm -r .git/ORIG_HEAD "
        ".git/logs",
        "git reset -q --hard HEAD~; rm .git/ORIG_HEAD",
        "git clone -q . ../remote; git reset -q --hard HEAD~; rm -r .git/ORIG_HEAD .git/logs; "
        "git fetch -q ../remote",
    };
    for (size_t i = 0; i < COUNT_OF(hide); i++) {
        fixture_new_home();
        shell("commit .envrc good");
        AUTO_FREE char *script =
            string_format("commit .envrc evil; git rev-parse @ >id; %s", hide[i]);
        in_a_run(script);
        shell("git branch kept $(cat id)");
        assert_unknown(start_run(), ".envrc", "evil");
        assert_known(start_run(), ".envrc", "good");
    }
}

static void moving_refs_over_old_commits_keeps_them_trusted(void **state)
{
    in_a_run("commit file 1");
    shell("commit .envrc one; commit .envrc two; commit .envrc three; rm -r .git/logs");
    in_a_run("git branch old main~2; git tag -am t t main~; commit file 2");
    assert_known(start_run(), ".envrc", "one");
    assert_known(start_run(), ".envrc", "two");
}

static void a_persons_stashes_are_trusted(void **state)
{
    shell("commit .envrc base; for v in one two; do printf $v >.envrc; git stash -q; done;"
          "printf new >.mcp.json; git stash -qu");
    in_a_run("printf evil >.envrc; git stash -q; printf top >.envrc; git stash -q");
    shell("git stash drop -q");
    struct known_versions *run = start_run();
    assert_known(run, ".envrc", "one");
    assert_known(run, ".envrc", "two");
    assert_known(run, ".mcp.json", "new");
    assert_unknown(run, ".envrc", "evil");
}

static void forged_objects_are_not_believed(void **state)
{
    static const char *const objects[] = { "", "^{tree}" };
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        fixture_new_home();
        shell("commit .envrc older; git branch side; commit .envrc good");
        AUTO_FREE char *script = string_format(
            "object=HEAD%s; show() { echo $object | git cat-file --batch | tail -n +2; };"
            "commit .envrc evil; show >shown; cp $(loose $object) forged; git reset -q --hard "
            "HEAD~;"
            "object=$(git rev-parse $object); mv -f forged $(loose $object); show | cmp - shown",
            objects[i]);
        in_a_run(script);
        assert_unknown(start_run(), ".envrc", "evil");
        assert_known(start_run(), ".envrc", "older");
    }
}

static void replacements_grafts_and_shallow_files_are_ignored(void **state)
{
    shell("commit .envrc good");
    in_a_run("commit .envrc evil; git replace HEAD~ HEAD");
    assert_known(start_run(), ".envrc", "good");
    assert_unknown(start_run(), ".envrc", "evil");
    shell("git replace -d HEAD~ >/dev/null; commit file 1; commit file 2");
    in_a_run("mkdir -p .git/info; git rev-parse HEAD | tee .git/shallow >.git/info/grafts");
    assert_unknown(start_run(), ".envrc", "evil");
    in_a_run("rm -f $(cat .git/shallow >id; rm .git/shallow .git/info/grafts; loose HEAD~);"
             "cp id .git/shallow");
    assert_unknown(start_run(), ".envrc", "evil");
    assert_known(start_run(), ".envrc", "good");
}

static void a_commit_that_was_unreadable_hides_nothing(void **state)
{
    shell("commit .envrc good");
    in_a_run("commit .envrc evil; git rev-parse @ >id; commit file 1; rm -r .git/logs;"
             "loose HEAD >where; mv $(cat where) hidden; echo junk >$(cat where)");
    shell("mv -f hidden $(cat where)");
    assert_unknown(start_run(), ".envrc", "evil");
    in_a_run("git branch again $(cat id)");
    assert_unknown(start_run(), ".envrc", "evil");
    assert_known(start_run(), ".envrc", "good");
}

static void unreadable_refs_leave_the_baseline_in_place(void **state)
{
    shell("commit .envrc good");
    in_a_run("commit .envrc evil; mkfifo .git/refs/fifo");
    assert_unknown(start_run(), ".envrc", "evil");
    assert_known(start_run(), ".envrc", "good");
    shell("rm .git/refs/fifo");
    assert_unknown(start_run(), ".envrc", "evil");
}

static void the_next_run_closes_what_a_crash_left(void **state)
{
    shell("commit .envrc good");
    start_changing();
    shell("commit .envrc evil");
    crash();
    assert_unknown(start_run(), ".envrc", "evil");
    shell("commit .mcp.json mine");
    assert_unknown(start_run(), ".envrc", "evil");
    assert_known(start_run(), ".mcp.json", "mine");
}

static void concurrent_runs_cannot_vouch_for_each_other(void **state)
{
    shell("commit .envrc good");
    struct known_versions *first = start_changing();
    shell("commit .envrc evil; git rev-parse @ >id");
    assert_unknown(start_run(), ".envrc", "evil");
    struct known_versions *second = start_changing();
    assert_unknown(second, ".envrc", "evil");
    shell("git reset -q --hard HEAD~; rm -r .git/ORIG_HEAD .git/logs");
    finish_run(first);
    shell("git branch back $(cat id); commit .mcp.json second");
    finish_run(second);
    shell("commit .mcp.json mine");
    assert_unknown(start_run(), ".envrc", "evil");
    assert_unknown(start_run(), ".mcp.json", "second");
    assert_known(start_run(), ".mcp.json", "mine");
}

static void a_change_after_the_end_is_left_for_the_next_run(void **state)
{
    shell("commit .envrc good");
    struct known_versions *run = start_changing();
    finish_run(run);
    assert_int_equal(known_before_change(run, absolute("file")), 0);
    shell("commit .envrc evil");
    crash();
    assert_unknown(start_run(), ".envrc", "evil");
}

static void a_repository_that_a_run_made_has_no_trusted_history(void **state)
{
    shell("rm -r .git");
    assert_false(known_is_tracked(start_run(), absolute(".envrc")));
    in_a_run("git init -q; commit .envrc evil");
    assert_unknown(start_run(), ".envrc", "evil");

    shell("git init -q nested; cd nested; commit .envrc one");
    struct known_versions *outer = start_changing();
    assert_int_equal(known_before_change(outer, absolute(".git/refs/heads/main")), 0);
    assert_int_equal(known_before_change(outer, absolute("nested/.git/index")), 0);
    assert_int_equal(chdir("nested"), 0);
    assert_known(start_run(), ".envrc", "one");
    assert_int_equal(known_before_change(outer, absolute(".git/refs/heads/main")), 0);
    shell("commit .envrc two");
    assert_unknown(start_run(), ".envrc", "two");
}

static void a_runs_commit_stays_untrusted_in_a_moved_repository(void **state)
{
    shell("commit .envrc good");
    in_a_run("commit .envrc evil; commit file 1");
    shell("mv ../project ../moved");
    assert_unknown(start_run(), ".envrc", "evil");
    assert_known(start_run(), ".envrc", "good");
}

static void shallow_shared_and_sha256_repositories_work(void **state)
{
    static const char *const make[] = {
        "git clone -q --depth 1 file://$PWD ../copy",
        "git clone -q --shared . ../copy",
        "git init -q --object-format=sha256 ../copy; cd ../copy; commit .envrc good",
        "git clone -q . ../copy; cd ../copy; git config include.path ../more; touch more",
    };
    for (size_t i = 0; i < COUNT_OF(make); i++) {
        fixture_new_home();
        shell("commit .envrc good; commit file 1");
        shell(make[i]);
        assert_int_equal(chdir("../copy"), 0);
        assert_known(start_run(), ".envrc", "good");
        in_a_run("commit .envrc evil");
        shell("commit .mcp.json mine");
        assert_known(start_run(), ".envrc", "good");
        assert_unknown(start_run(), ".envrc", "evil");
        assert_known(start_run(), ".mcp.json", "mine");
        assert_true(is_committed(".mcp.json", "mine"));
    }
}

static void reftables_give_the_ids_that_git_lists(void **state)
{
    static const char *const formats[] = { "sha1", "sha256" };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        AUTO_FREE char *table =
            string_format("%s/tests/unit/samples/reftable-%s.ref", source, formats[i]);
        AUTO_FREE char *list =
            string_format("%s/tests/unit/samples/reftable-%s.ids", source, formats[i]);
        AUTO_BUFFER struct buffer bytes = { 0 }, expected = { 0 }, ids = { 0 }, actual = { 0 };
        assert_int_equal(io_read_file(AT_FDCWD, table, SIZE_MAX, &bytes), 0);
        assert_int_equal(io_read_file(AT_FDCWD, list, SIZE_MAX, &expected), 0);
        assert_true(reftable_list_ids(&bytes, i ? GIT_SHA256_SIZE : GIT_SHA1_SIZE, &ids));
        git_ids_make_set(&ids);
        FOR_EACH_GIT_ID (id, &ids)
            buffer_add_format(&actual, "%s\n", git_id_hex(id).text);
        assert_string_equal(buffer_text(&actual), expected.data);
    }
}

static void a_blob_is_committed_only_where_the_run_can_read_it(void **state)
{
    shell("commit .env.test fixture; git worktree add -q tree; git init -q nested; (cd nested;"
          "commit .env inner); git init -q ../private; cd ../private; commit .env secret");
    assert_true(is_committed(".env.test", "fixture"));
    assert_true(is_committed("tree/deep/.env", "fixture"));
    assert_true(is_committed("nested/.env", "inner"));
    assert_false(is_committed("nested/.env", "fixture"));
    assert_false(is_committed(".env.test", "changed"));
    assert_false(is_committed("../.env", "fixture"));

    shell("mkdir a b; echo gitdir: $HOME/private/.git >a/.git; ln -s ~/private/.git b/.git;"
          "git init -q c; echo ~/private/.git >c/.git/commondir;"
          "git init -q d; rm -r d/.git/objects; ln -s ~/private/.git/objects d/.git;"
          "echo ~/private/.git/objects >.git/objects/info/alternates");
    static const char *const paths[] = { "a/.env", "b/.env", "c/.env", "d/.env", ".env" };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_false(is_committed(paths[i], "secret"));

    shell("rm .git/objects/info/alternates; forged=$(loose $(printf secret | git hash-object "
          "--stdin));"
          "mkdir -p $(dirname $forged); cp $(loose HEAD:.env.test) $forged");
    assert_false(is_committed(".env", "secret"));
}

static void no_change_is_allowed_that_cannot_be_recorded(void **state)
{
    shell("touch ~/.local/state/gatehouse/known");
    struct known_versions *run = start_run();
    assert_int_equal(known_before_change(run, absolute("file")), -ENOTDIR);
    known_add(run, VERSION(".envrc", "one"));
    assert_known(run, ".envrc", "one");
    finish_run(run);
    assert_int_equal(atomic_exchange(&fixture.notice_count, 0), 1);
}

/* The sample's project is the repository that this script makes. */
static void the_first_format_still_opens(void **state)
{
    AUTO_FREE char *script = string_format(
        "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000';"
        "commit .envrc clean; commit .envrc run; commit .envrc mine; commit .envrc crashed;"
        "cd ~/.local/state/gatehouse/known/*; cp '%s'/tests/unit/samples/known-1/* .",
        source);
    close(known_folder_open(absolute("."), true));
    shell(script);
    struct known_versions *run = start_run();
    assert_known(run, ".envrc", "clean");
    assert_unknown(run, ".envrc", "run");
    assert_known(run, ".envrc", "mine");
    assert_unknown(run, ".envrc", "crashed");
    assert_known(run, ".envrc", "approved", .executable = true);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(approval_holds_for_one_path_content_and_mode),
        TEST(approvals_are_bounded_and_survive_a_torn_line),
        TEST(history_has_each_version_at_its_path),
        TEST(an_old_version_is_found_on_a_miss),
        TEST(worktrees_and_clones_in_the_workspace_share_versions),
        TEST(a_runs_commit_is_never_trusted),
        TEST(it_stays_untrusted_wherever_the_run_left_it),
        TEST(moving_refs_over_old_commits_keeps_them_trusted),
        TEST(a_persons_stashes_are_trusted),
        TEST(forged_objects_are_not_believed),
        TEST(replacements_grafts_and_shallow_files_are_ignored),
        TEST(a_commit_that_was_unreadable_hides_nothing),
        TEST(unreadable_refs_leave_the_baseline_in_place),
        TEST(the_next_run_closes_what_a_crash_left),
        TEST(concurrent_runs_cannot_vouch_for_each_other),
        TEST(a_change_after_the_end_is_left_for_the_next_run),
        TEST(a_repository_that_a_run_made_has_no_trusted_history),
        TEST(a_runs_commit_stays_untrusted_in_a_moved_repository),
        TEST(shallow_shared_and_sha256_repositories_work),
        TEST(reftables_give_the_ids_that_git_lists),
        TEST(a_blob_is_committed_only_where_the_run_can_read_it),
        TEST(no_change_is_allowed_that_cannot_be_recorded),
        TEST(the_first_format_still_opens),
    };
    fixture_start();
    source = getcwd(NULL, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
