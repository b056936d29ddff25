/* Repeated reads, and what the writer does while the history is locked. */
#include "audit/query/verify.h"
#include "audit/write/prune.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "tests/unit/testdb.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

static void write_read(struct audit_writer *writer, const char *program, const char *path,
                       struct audit_event event)
{
    static int pid;
    struct request request = { .kind = KIND_READ, .op = OP_READ, .target = path };
    event.request = &request;
    event.program = program;
    event.pid = ++pid;
    event.command = (uint64_t)pid;
    event.verdict = VERDICT_ALLOW;
    audit_write_event(writer, &event);
    assert_int_equal(audit_writer_sync(writer), 0);
}

static void expect_intact(struct testdb *db)
{
    struct audit_check check;
    if (audit_verify(db->audit, NULL, &check, &db->error) < 0)
        fail_msg("%s", db->error.message);
}

static void a_routine_read_is_one_row_for_each_file_and_program(void **state)
{
    struct testdb *db = *state;
    static const struct rule rule = { .text = "allow read /a", .origin = "base" };
    for (int run = 0; run < 2; run++) {
        struct audit_writer *writer = testdb_start("a", 0);
        for (int i = 0; i < 3; i++) {
            write_read(writer, "rg", "/a", (struct audit_event){ 0 });
            write_read(writer, "cat", "/a", (struct audit_event){ 0 });
            write_read(writer, "rg", "/a", (struct audit_event){ .result = -ENOENT });
            write_read(writer, "rg", "/a", (struct audit_event){ .rule = &rule });
            write_read(writer, "rg", "/key", (struct audit_event){ .secret = true });
        }
        testdb_finish(writer);
    }
    testdb_expect(testdb_sql(db, "SELECT target, result, rule, count FROM events"
                                 " WHERE run = 2 AND kind = 'read'"),
                  "/a|ok||3|\n/a|ok||3|\n/a|ENOENT||3|\n/a|ok|allow read /a|3|\n"
                  "/key|ok||1|\n/key|ok||1|\n/key|ok||1|\n");
    testdb_expect(testdb_sql(db, "SELECT hits FROM rule_text"), "6|\n");
    expect_intact(db);

    free(testdb_sql(db, "UPDATE repeat SET count = 1 WHERE run = 2 AND seq = 1"));
    struct audit_check check;
    assert_int_equal(audit_verify(db->audit, NULL, &check, &db->error), -EBADMSG);
    assert_non_null(strstr(db->error.message, "repeated reads in run 2"));
    assert_int_equal(audit_prune(db->audit, &(struct audit_prune){ 0 }, &db->error), 0);
    testdb_expect(testdb_sql(db, "SELECT count(*) FROM repeat"), "0|\n");
}

static void since_finds_a_read_that_was_repeated_since(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    for (int i = 0; i < 1000; i++) {
        AUTO_FREE char *path = string_format("/w/%d", i);
        testdb_file(writer, OP_READ, path);
    }
    struct audit_filter filter = { .since_ms = clock_wall_ms() + 1, .decisions = true };
    while (clock_wall_ms() < filter.since_ms)
        continue;
    testdb_file(writer, OP_READ, "/w/300");
    assert_int_equal(audit_writer_sync(writer), 0);
    testdb_expect(testdb_targets(db, filter), "/w/300 ");
    testdb_finish(writer);
    testdb_expect(testdb_targets(db, filter), "/w/300 ");
}

static void reads_past_the_limit_are_still_recorded(void **state)
{
    struct audit_writer *writer = testdb_start("a", 0);
    for (int i = 0; i < 250001; i++) {
        AUTO_FREE char *path = string_format("/%d", i);
        testdb_file(writer, OP_READ, path);
    }
    assert_int_equal(audit_writer_sync(writer), 0);
    testdb_file(writer, OP_READ, "/249999");
    testdb_file(writer, OP_READ, "/250000");
    testdb_finish(writer);
    testdb_expect(testdb_sql(*state, "SELECT target, count FROM events"
                                     " WHERE id > 250000 AND kind = 'read'"),
                  "/249999|2|\n/250000|1|\n/250000|1|\n");
}

static int lock_history(struct testdb *db)
{
    AUTO_FREE char *folder = string_format("%s/gatehouse", db->folder);
    int fd = open(folder, O_RDONLY | O_CLOEXEC);
    assert_int_equal(flock(fd, LOCK_EX), 0);
    return fd;
}

static void a_backlog_is_stored_once_and_up_to_a_tear(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    AUTO_FD int folder = lock_history(db);
    write_read(writer, "rg", "/a", (struct audit_event){ 0 });
    AUTO_BUFFER struct buffer stored = { 0 };
    assert_int_equal(io_read_file(folder, "backlog-1", SIZE_MAX, &stored), 0);
    flock(folder, LOCK_UN);
    write_read(writer, "rg", "/a", (struct audit_event){ 0 });
    assert_int_equal(faccessat(folder, "backlog-1", F_OK, 0), -1);

    /* As if a crash had come between storing the first backlog and removing it. */
    assert_int_equal(io_write_file(folder, "backlog-1", stored.data, stored.length, S_IRWXU), 0);
    flock(folder, LOCK_EX);
    write_read(writer, "rg", "/b", (struct audit_event){ 0 });
    assert_int_equal(audit_writer_finish(writer, "exited", 0, &db->error), 1);
    audit_writer_free(writer);
    AUTO_FD int backlog = openat(folder, "backlog-1", O_WRONLY | O_CLOEXEC);
    assert_int_equal(ftruncate(backlog, lseek(backlog, -1, SEEK_END)), 0);
    flock(folder, LOCK_UN);
    audit_settle(db->audit);
    testdb_expect(testdb_sql(db, "SELECT target, count FROM events WHERE run = 1 AND id > 1"),
                  "/a|2|\n/b|1|\nits supervisor died|1|\n");
    expect_intact(db);
}

static void on_delay(const char *message, void *data)
{
}

/* It writes more than a backlog holds, so any other thread would wait until the writer failed. */
static void the_loop_does_not_wait_for_the_lock(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    audit_writer_join_loop(writer, on_delay);
    AUTO_FD int folder = lock_history(db);
    AUTO_FREE char *path = string_format("/%0*d", 1 << 20, 0);
    for (int i = 0; i < 48; i++)
        testdb_file(writer, i % 2 ? OP_DELETE : OP_CREATE, path);

    AUTO_FD int counter = openat(folder, "last-request", O_RDWR | O_CREAT | O_CLOEXEC, S_IRWXU);
    assert_int_equal(flock(counter, LOCK_EX), 0);
    assert_int_equal(audit_request_id(writer), 1);
    flock(folder, LOCK_UN);
    testdb_finish(writer);
    testdb_expect(testdb_sql(db, "SELECT sum(count) FROM events WHERE kind = 'write'"), "48|\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTDB_TEST(a_routine_read_is_one_row_for_each_file_and_program),
        TESTDB_TEST(since_finds_a_read_that_was_repeated_since),
        TESTDB_TEST(reads_past_the_limit_are_still_recorded),
        TESTDB_TEST(a_backlog_is_stored_once_and_up_to_a_tear),
        TESTDB_TEST(the_loop_does_not_wait_for_the_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
