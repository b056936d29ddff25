#include "audit/query/verify.h"
#include "audit/write/prune.h"
#include "audit/write/saved_rules.h"
#include "audit/write/writer.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "tests/unit/testdb.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

static void write_files(struct audit_writer *writer, int count)
{
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = string_format("/w/file%d", i);
        testdb_file(writer, i % 2 ? OP_READ : OP_MODIFY, path);
    }
    assert_int_equal(audit_writer_sync(writer), 0);
}

static void write_run(int count)
{
    struct audit_writer *writer = testdb_start("a", 0);
    write_files(writer, count);
    testdb_finish(writer);
}

static struct audit_check expect_intact(struct testdb *db, const char *head)
{
    struct audit_check check;
    if (audit_verify(db->audit, head, &check, &db->error) < 0)
        fail_msg("%s", db->error.message);
    return check;
}

static void expect_fault(struct testdb *db, const char *head, const char *words)
{
    struct audit_check check;
    assert_int_equal(audit_verify(db->audit, head, &check, &db->error), -EBADMSG);
    if (!strstr(db->error.message, words))
        fail_msg("'%s' lacks '%s'", db->error.message, words);
}

/* Runs 1 to 3 have the ids 1-7, 8-14 and 15-21: a start, five decisions and an end. */
static void each_kind_of_tampering_is_named(void **state)
{
    const char *cases[][2] = {
        { "UPDATE entry SET target = '/x' WHERE id IN (10, 17)", "event 10 in run 2 was edited" },
        { "UPDATE entry SET facts = facts - 16384 WHERE id = 3", "event 3 in run 1 was edited" },
        { "UPDATE entry SET time_ms = time_ms + 1 WHERE id = 3", "event 3 " },
        { "UPDATE entry SET count = 2 WHERE id = 3", "event 3 " },
        { "UPDATE entry SET run = '1' WHERE id = 3", "event 3 " },
        { "UPDATE entry SET target = CAST(target AS BLOB) WHERE id = 3", "event 3 " },
        { "UPDATE entry SET extra = json_set(extra, '$.name', 'b') WHERE id = 8", "event 8 " },
        { "UPDATE rule_text SET line = 'allow read /'", "event 2 " },
        { "UPDATE policy SET text = ''", "policy of run 1" },
        { "DELETE FROM entry WHERE id = 10", "1 row is missing before event 11 in run 2" },
        { "INSERT INTO entry SELECT 30, facts, run, time_ms, seq, pid, ref, rule, count, link,"
          " result, target, extra, step FROM entry WHERE id = 17",
          "event 30 lies outside its run" },
        { "UPDATE entry SET id = -id WHERE id IN (3, 4); UPDATE entry SET id = 7 + id WHERE id < 0",
          "before event 3 in run 1: removed or reordered" },
        { "DELETE FROM entry WHERE id IN (12, 13)",
          "tail of run 2 was cut: 2 missing after event 11" },
        { "DELETE FROM entry WHERE id > 18", "tail of the history was cut after event 18" },
        { "DELETE FROM entry WHERE run = 2; DELETE FROM run WHERE id = 2", "run 2 was removed" },
        { "DELETE FROM entry WHERE run = 1; DELETE FROM run WHERE id = 1", "run 1 was removed" },
        { "DELETE FROM entry WHERE run = 3; DELETE FROM run WHERE id = 3", "run 3 was removed" },
        { "UPDATE run SET pruned = 1 WHERE id = 2", "run 2 was removed" },
        { "UPDATE run SET end_id = 10 WHERE id = 2", "record of run 2" },
        { "INSERT INTO run VALUES(9, 1, 7, 0, '', 0, 0, 0)", "the ledger lacks" },
        { "INSERT INTO repeat VALUES(2, 2, 5, 0)", "repeated reads in run 2" },
        { "DROP VIEW events; CREATE VIEW events AS SELECT 1", "definition of events" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(testdb_setup(state), 0);
        for (int run = 0; run < 3; run++)
            write_run(5);
        assert_int_equal(expect_intact(*state, NULL).entries, 21);
        free(testdb_sql(*state, cases[i][0]));
        expect_fault(*state, NULL, cases[i][1]);
        testdb_teardown(state);
    }
}

static void a_kept_head_finds_a_rewritten_history(void **state)
{
    struct testdb *db = *state;
    write_run(3);
    free(testdb_sql(db, "CREATE TABLE old AS SELECT * FROM ledger"));
    struct audit_writer *live = testdb_start("live", 0);
    write_files(live, 3);
    struct audit_check kept = expect_intact(db, NULL);
    write_files(live, 2);
    testdb_finish(live);
    expect_intact(db, kept.head);

    free(testdb_sql(db, "DELETE FROM entry WHERE run = 2; DELETE FROM run WHERE id = 2;"
                        "DELETE FROM ledger; INSERT INTO ledger SELECT * FROM old"));
    expect_intact(db, NULL);
    expect_fault(db, kept.head, "cut or replaced");
    write_run(9);
    expect_fault(db, kept.head, "not what the kept head stands for");
}

static struct audit_prune prune(struct testdb *db, struct audit_prune wanted)
{
    if (audit_prune(db->audit, &wanted, &db->error) < 0)
        fail_msg("%s", db->error.message);
    expect_intact(db, NULL);
    return wanted;
}

static off_t file_size(struct testdb *db, const char *name)
{
    AUTO_FREE char *path = string_format("%s/gatehouse/%s", db->folder, name);
    struct stat st = { 0 };
    stat(path, &st);
    return st.st_size;
}

static void what_prune_leaves_verifies(void **state)
{
    struct testdb *db = *state;
    struct saved_rule rule = { .line = "allow read /a", .lifetime = FOR_ALWAYS };
    assert_int_equal(saved_add(db->audit, &rule, &db->error), 0);
    write_run(5000);
    struct audit_writer *live = testdb_start("live", 0);
    write_files(live, 3);
    write_run(5000);
    write_run(10);
    assert_int_equal(audit_note(db->audit, 2, "undo", "live", &db->error), 0);
    assert_int_equal(audit_note(db->audit, 3, "undo", "ended", &db->error), 0);
    struct audit_filter notes = { .run = 3, .kinds = 1 << AUDIT_KIND_NOTE };
    testdb_expect(testdb_targets(db, notes), "ended ");
    struct audit_check kept = expect_intact(db, NULL);

    assert_int_equal(prune(db, (struct audit_prune){ .before_ms = 5, .max_bytes = -1 }).runs, 0);
    assert_int_equal(prune(db, (struct audit_prune){ .dry_run = true }).runs, 3);
    struct audit_prune done = prune(db, (struct audit_prune){ .max_bytes = 300 << 10 });
    assert_true(done.runs == 2 && done.entries == 10000);
    assert_true(file_size(db, "audit.db") + file_size(db, "audit.db-wal") <= 300 << 10);
    testdb_expect(testdb_sql(db, "SELECT id FROM runs"), "2|\n4|\n");
    write_files(live, 3);
    testdb_finish(live);
    expect_intact(db, kept.head);

    prune(db, (struct audit_prune){ .before_ms = clock_wall_ms() + 1, .max_bytes = -1 });
    testdb_expect(testdb_sql(db, "SELECT kind FROM events; SELECT count(*) FROM policy;"
                                 "SELECT rule FROM rules"),
                  "prune|\n0|\nallow read /a|\n");
    write_run(1);
    testdb_expect(testdb_sql(db, "SELECT id FROM runs"), "5|\n");
    expect_intact(db, NULL);
}

static void die_midway(const char *what, int64_t done, int64_t total, void *data)
{
    if (done > 0)
        raise(SIGKILL);
}

static void an_interrupted_prune_is_finished_by_the_next(void **state)
{
    struct testdb *db = *state;
    write_run(5000);
    audit_release(&db->audit);
    pid_t child = fork();
    assert_int_equal(audit_open(&db->audit, &db->error), 0);
    if (child == 0) {
        audit_set_progress(db->audit, (struct audit_progress){ die_midway, NULL });
        _exit(audit_prune(db->audit, &(struct audit_prune){ 0 }, &db->error));
    }
    waitpid(child, NULL, 0);
    assert_true(expect_intact(db, NULL).unpruned > 0);
    prune(db, (struct audit_prune){ .before_ms = 5, .max_bytes = -1 });
    assert_int_equal(expect_intact(db, NULL).unpruned, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_tampering_is_named),
        TESTDB_TEST(a_kept_head_finds_a_rewritten_history),
        TESTDB_TEST(what_prune_leaves_verifies),
        TESTDB_TEST(an_interrupted_prune_is_finished_by_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
