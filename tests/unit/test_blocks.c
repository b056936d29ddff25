#include "audit/query/verify.h"
#include "audit/store/blocks.h"
#include "audit/write/prune.h"
#include "share/base/memory.h"
#include "tests/unit/testdb.h"
#include "tests/unit/unit.h"

#include <string.h>

enum { ENTRIES = 6000, APART = 500, BLOCK = 1 << BLOCK_SHIFT };

static const char *const planted[] = {
    "/home/me/.SSH/id_rsa",   "rm",
    "/w/caf\xc3\xa9\x80 [1]", "/w/x.env",
    "/w/\"a\" OR b*\n\xff",   "/w/a/name/that/is/so/long/that/a/search/takes/only/the/end/of/it",
};

/* Two runs take turns, with the planted names here and there. */
static void fill(struct audit_writer *writers[2])
{
    for (int i = 0; i < ENTRIES; i++) {
        struct audit_writer *writer = writers[i / 200 % 2];
        AUTO_FREE char *path = string_format("/w/%d", i);
        testdb_file(writer, OP_MODIFY, i % APART ? path : planted[i / APART % COUNT_OF(planted)]);
        if (i % 200 == 199)
            assert_int_equal(audit_writer_sync(writer), 0);
    }
}

static int64_t count_candidates(struct testdb *db, struct block_search search)
{
    AUTO_BUFFER struct buffer ranges = { 0 };
    blocks_search(db->audit, &search, (struct id_range){ 0, ENTRIES / BLOCK * BLOCK - 1 }, &ranges);
    assert_int_equal(db_end(db->audit, &db->error), 0);
    int64_t ids = 0;
    for (size_t i = 0; i < ranges.length / sizeof(struct id_range); i++) {
        struct id_range range = ((struct id_range *)ranges.data)[i];
        ids += range.last - range.first + 1;
    }
    return ids / BLOCK;
}

static void expect_searches_to_work(struct testdb *db)
{
    const char *texts[] = { "ssh",  ".sSh/ID", "rm",   "nv",       "/h",   "caf\xc3\xa9", "\xa9",
                            " [1]", "x",       "4107", ".env.",    "w/59", "\"a\" OR",    "*\n\xff",
                            "\"",   "9",       "",     planted[5], "ANY" };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_FREE char *sql =
            string_format("SELECT group_concat(target || ' ', '') FROM entry WHERE"
                          " instr(CAST(lower(target) AS BLOB), CAST(lower('%s') AS BLOB))",
                          texts[i]);
        AUTO_FREE char *targets = testdb_targets(db, (struct audit_filter){ .match = texts[i] });
        AUTO_FREE char *expected = string_format("%s|\n", targets);
        testdb_expect(testdb_sql(db, sql), expected);
    }
    struct audit_check check;
    if (audit_verify(db->audit, NULL, &check, &db->error) < 0)
        fail_msg("%s", db->error.message);
}

static void the_indexes_narrow_a_search_and_lose_nothing(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writers[] = { testdb_start("a", 0), testdb_start("b", 0) };
    fill(writers);
    testdb_finish(writers[0]);
    expect_searches_to_work(db);
    assert_int_equal(count_candidates(db, (struct block_search){ .text = "ssh" }), 2);
    assert_int_equal(count_candidates(db, (struct block_search){ .text = "rm" }), 2);
    assert_int_equal(count_candidates(db, (struct block_search){ .text = "curl" }), 0);
    assert_int_equal(count_candidates(db, (struct block_search){ .run = 3 }), 0);
    assert_int_equal(count_candidates(db, (struct block_search){ .until_ms = 1 }), 0);
    assert_int_equal(count_candidates(db, (struct block_search){ .since_ms = INT64_MAX }), 0);

    assert_int_equal(audit_prune(db->audit, &(struct audit_prune){ 0 }, &db->error), 0);
    expect_searches_to_work(db);
    testdb_finish(writers[1]);
    assert_int_equal(audit_prune(db->audit, &(struct audit_prune){ 0 }, &db->error), 0);
    expect_searches_to_work(db);
    testdb_expect(testdb_sql(db, "SELECT count(*) FROM block; SELECT sum(length(block)) < 200"
                                 " FROM block_text_data"),
                  "0|\n1|\n");
}

static void a_block_with_too_much_text_is_always_read(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    for (int i = 0; i < 2 * BLOCK; i++) {
        AUTO_FREE char *path = string_format("/%d/%0*d", i, i < 100 ? 20000 : 1, 0);
        testdb_file(writer, OP_MODIFY, i == 110 ? "/needle" : path);
    }
    testdb_finish(writer);
    testdb_expect(testdb_sql(db, "SELECT term FROM block_trigram WHERE doc = 0"), "ANY|\n");
    testdb_expect(testdb_targets(db, (struct audit_filter){ .match = "needle" }), "/needle ");
    testdb_expect(testdb_targets(db, (struct audit_filter){ .match = "ee" }), "/needle ");
}

static void verify_finds_an_index_that_hides_an_event(void **state)
{
    const char *cases[][2] = {
        { "INSERT INTO block_text(block_text, rowid, text) VALUES('delete', 0, 'ssh');"
          "INSERT INTO block_text(rowid, text) VALUES(0, 'xyz')",
          "finds text was edited" },
        { "INSERT INTO block_text(block_text) VALUES('delete-all')", "finds text was edited" },
        { "UPDATE block SET last_ms = 1 WHERE id = 1", "finds events 128 to 255 was edited" },
        { "DELETE FROM block WHERE run = 2", "finds events 0 to 127 was edited" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(testdb_setup(state), 0);
        struct testdb *db = *state;
        struct audit_writer *writers[] = { testdb_start("a", 0), testdb_start("b", 0) };
        fill(writers);
        testdb_finish(writers[0]);
        testdb_finish(writers[1]);
        free(testdb_sql(db, cases[i][0]));
        struct audit_check check;
        assert_int_equal(audit_verify(db->audit, NULL, &check, &db->error), -EBADMSG);
        if (!strstr(db->error.message, cases[i][1]))
            fail_msg("'%s' lacks '%s'", db->error.message, cases[i][1]);
        testdb_teardown(state);
    }
}

static int count_steps(void *steps)
{
    ++*(int *)steps;
    return 0;
}

/* Counts SQLite's work, so this fails if a release of it stops choosing the indexes. */
static void a_narrow_filter_does_not_read_the_table(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    for (int i = 0; i < ENTRIES; i++) {
        AUTO_FREE char *path = string_format("/w/%d", i);
        testdb_file(writer, OP_READ, path);
    }
    testdb_finish(writer);
    const struct audit_filter filters[] = {
        { .verdicts = 1 << VERDICT_DENY },
        { .asked = true, .backwards = true },
        { .kinds = 1 << KIND_EXEC | 1 << KIND_CONNECT, .run = 1 },
        { .kinds = 1 << KIND_WRITE, .match = "/w" },
        { .deciders = 1 << BY_DEFAULT },
        { .notable = true, .details = true },
        { .match = "id_rsa" },
    };
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        int steps = 0;
        sqlite3_progress_handler(db->audit->db, 1, count_steps, &steps);
        free(testdb_targets(db, filters[i]));
        sqlite3_progress_handler(db->audit->db, 0, NULL, NULL);
        assert_in_range(steps, 1, ENTRIES / 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTDB_TEST(the_indexes_narrow_a_search_and_lose_nothing),
        TESTDB_TEST(a_block_with_too_much_text_is_always_read),
        cmocka_unit_test(verify_finds_an_index_that_hides_an_event),
        TESTDB_TEST(a_narrow_filter_does_not_read_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
