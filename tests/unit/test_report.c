#include "share/base/memory.h"
#include "tests/unit/testdb.h"
#include "tests/unit/unit.h"
#include "tui/cli/print/report_json.h"
#include "tui/cli/print/report_tree.h"

#include <malloc.h>
#include <string.h>

static const struct audit_run run = {
    .id = 1, .name = "a", .command = "agent", .workspace = "/w", .home = ""
};

static void fill(struct testdb *db, struct report *report)
{
    report_start(report);
    assert_int_equal(report_run(db->audit, run.id, (struct period){ 0 }, report, &db->error), 0);
}

static void print_json(const struct report *report)
{
    struct error error;
    report_json_print(&run, report, &error);
}

static void print_tree(const struct report *report)
{
    struct report_section section = report_section_open(&(struct report_style){ 0 }, &run, NULL);
    report_tree_print(&section, &report->lists[REPORT_COMMANDS]);
}

static char *printed(void (*print)(const struct report *report), const struct report *report)
{
    char *text = NULL;
    size_t size;
    FILE *real = stdout;
    stdout = open_memstream(&text, &size);
    print(report);
    fclose(stdout);
    stdout = real;
    return text;
}

static void expect_file(const struct tally *files, size_t index, const char *path,
                        const char *change)
{
    AUTO_JSON struct json_object *file = tally_get(files, index);
    testdb_expect(json_get_text(file, "path"), path);
    assert_string_equal(json_get_name(file, "change"), change);
}

static void a_long_list_takes_little_memory_and_forgets_nothing(void **state)
{
    struct audit_writer *writer = testdb_start("a", 0);
    testdb_file(writer, OP_CREATE, "/w/\xff\\x41");
    for (int i = 1; i < MAX_TALLIED + 3; i++) {
        AUTO_FREE char *path = string_format("/w/%d", i);
        testdb_file(writer, OP_MODIFY, path);
    }
    testdb_file(writer, OP_DELETE, "/w/\xff\\x41");
    testdb_file(writer, OP_DELETE, "/w/2");
    testdb_finish(writer);

    size_t before = mallinfo2().uordblks;
    AUTO(report_release) struct report report;
    fill(*state, &report);
    assert_true(mallinfo2().uordblks < before + (3 << 20));
    const struct tally *files = &report.lists[REPORT_FILES];
    assert_int_equal(files->count, MAX_TALLIED);
    assert_int_equal(files->omitted, 3);
    expect_file(files, 0, "/w/\xff\\x41", "temporary");
    expect_file(files, 2, "/w/2", "deleted");
    expect_file(files, MAX_TALLIED - 1, "/w/19999", "changed");
}

static void write_many(struct audit_writer *writer, struct audit_event event, enum kind kind,
                       int count)
{
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *target = string_format("%d", i);
        event.request = &(struct request){ .kind = kind,
                                           .op = kind == KIND_READ ? OP_READ : OP_CONNECT,
                                           .target = target };
        audit_write_event(writer, &event);
    }
}

static void secrets_and_sends_that_do_not_fit_are_counted(void **state)
{
    struct audit_event allowed = { .verdict = VERDICT_ALLOW };
    struct audit_event secret = { .verdict = VERDICT_ALLOW, .secret = true };
    const int counts[][2] = { { MAX_TALLIED + 2, 0 }, { 1, MAX_TALLIED + 5 } };
    const char *expected[] = { "\"omitted\":{\"secrets\":2}}\n", "\"omitted\":5,\"sent\":[{" };
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        assert_int_equal(testdb_setup(state), 0);
        struct audit_writer *writer = testdb_start("a", 0);
        write_many(writer, secret, KIND_READ, counts[i][0]);
        write_many(writer, allowed, KIND_CONNECT, counts[i][1]);
        testdb_finish(writer);
        AUTO(report_release) struct report report;
        fill(*state, &report);
        AUTO_FREE char *text = printed(print_json, &report);
        assert_non_null(strstr(text, expected[i]));
        testdb_teardown(state);
    }
}

static void the_tree_folds_repeats_and_wrappers(void **state)
{
    const struct {
        uint64_t parent;
        const char *word;
    } commands[] = { { 0, "make" }, { 1, "make" }, { 2, "cc" }, { 2, "cc" }, { 2, "cc" },
                     { 2, "ld" },   { 5, "as" },   { 2, "ld" }, { 99, "sh" } };
    struct audit_writer *writer = testdb_start("a", 0);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        AUTO_STRINGS struct string_list argv = { 0 };
        string_list_add(&argv, commands[i].word);
        audit_write_command(writer,
                            &(struct audit_command){ i + 1, commands[i].parent, .argv = &argv });
    }
    testdb_finish(writer);
    AUTO(report_release) struct report report;
    fill(*state, &report);
    testdb_expect(printed(print_tree, &report),
                  "  make\n    cc  x2\n    cc\n      as\n    ld  x2\n  sh\n");
}

static void git_files_that_can_run_a_program_are_not_folded(void **state)
{
    const char *paths[] = { "/w/.git/index",  "/w/.git/hooks",     "/w/.git/hooks/pre-push",
                            "/w/.git/config", "/w/.git/commondir", "/w/.git/config.worktree" };
    struct audit_writer *writer = testdb_start("a", 0);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        testdb_file(writer, OP_MODIFY, paths[i]);
    testdb_finish(writer);
    struct testdb *db = *state;
    AUTO_EFFECTS struct effects *effects = NULL;
    assert_int_equal(
        effects_open(db->audit, &run, (struct effects_options){ 0 }, &effects, &db->error), 0);
    assert_int_equal(effects_at(effects, 0)->lists[EFFECT_CHANGE].count, COUNT_OF(paths) - 1);
    assert_int_equal(effects_housekeeping(effects)->folded[PATH_GIT], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTDB_TEST(a_long_list_takes_little_memory_and_forgets_nothing),
        cmocka_unit_test(secrets_and_sends_that_do_not_fit_are_counted),
        TESTDB_TEST(git_files_that_can_run_a_program_are_not_folded),
        TESTDB_TEST(the_tree_folds_repeats_and_wrappers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
