#include "audit/query/verify.h"
#include "audit/store/text_index.h"
#include "audit/write/prune.h"
#include "share/base/memory.h"
#include "tests/unit/testdb.h"
#include "tests/unit/unit.h"

#include <string.h>

enum { SEGMENT_ENTRIES = 1 << SEGMENT_SHIFT, APART = 9000 };

static const char *const planted[] = { "/home/me/.SSH/id_rsa", "rm", "/w/caf\xc3\xa9 [1]",
                                       "/w/x.env",
                                       "/w/a/very/long/name/with/more/than/32/bytes/in/it" };

/* A whole segment and a little more, with the planted names here and there. */
static void fill(void)
{
    struct audit_writer *writer = testdb_start("a", 0);
    for (int i = 0; i < SEGMENT_ENTRIES + 2 * APART; i++) {
        AUTO_FREE char *path = string_format("/w/%d", i);
        testdb_file(writer, OP_READ, i % APART ? path : planted[i / APART % COUNT_OF(planted)]);
        if (i % APART == 0)
            assert_int_equal(audit_writer_sync(writer), 0);
    }
    testdb_finish(writer);
}

static int count_candidates(struct testdb *db, const char *text)
{
    struct text_search search = text_index_search(text);
    int count = 0;
    for (int block = 0; block < SEGMENT_BLOCKS; block++)
        count += text_index_may_match(db->audit, &search, block);
    assert_int_equal(db_end(db->audit, &db->error), 0);
    return count;
}

static void expect_searches_to_work(struct testdb *db)
{
    const char *texts[] = { "ssh",  ".sSh/ID", "rm",    "nv",    "/h",       "\xc3\xa9",
                            " [1]", "x",       "13107", ".env.", planted[4], "w/131" };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_FREE char *sql = string_format("SELECT group_concat(target || ' ', '') FROM entry"
                                            " WHERE instr(lower(target), lower('%s'))",
                                            texts[i]);
        AUTO_FREE char *targets = testdb_targets(db, (struct audit_filter){ .match = texts[i] });
        AUTO_FREE char *expected = string_format("%s|\n", targets);
        testdb_expect(testdb_sql(db, sql), expected);
    }
    assert_int_equal(count_candidates(db, "ssh"), 3);
    assert_int_equal(count_candidates(db, "rm"), 3);
    assert_int_equal(count_candidates(db, "curl"), 0);
}

static void the_index_narrows_a_search_and_loses_nothing(void **state)
{
    struct testdb *db = *state;
    fill();
    expect_searches_to_work(db);

    free(testdb_sql(db, "DROP TABLE shelf; DROP INDEX entry_held; DROP INDEX entry_outward;"
                        "DROP INDEX entry_long; DROP INDEX entry_command; DROP INDEX entry_outcome;"
                        "DROP INDEX block_brief; DELETE FROM migration WHERE version = 2;"
                        "PRAGMA user_version = 1"));
    audit_release(&db->audit);
    assert_int_equal(audit_open(&db->audit, &db->error), 0);
    expect_searches_to_work(db);
    struct audit_check check;
    assert_int_equal(audit_verify(db->audit, NULL, &check, &db->error), 0);

    free(testdb_sql(db, "UPDATE shelf SET slices = zeroblob(4000)"));
    assert_int_equal(audit_verify(db->audit, NULL, &check, &db->error), -EBADMSG);
    assert_non_null(strstr(db->error.message, "finds text in events 0 to 1023 was edited"));

    assert_int_equal(audit_prune(db->audit, &(struct audit_prune){ 0 }, &db->error), 0);
    testdb_expect(testdb_sql(db, "SELECT count(*) FROM shelf"), "0|\n");
    assert_int_equal(audit_verify(db->audit, NULL, &check, &db->error), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = { TESTDB_TEST(the_index_narrows_a_search_and_loses_nothing) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
