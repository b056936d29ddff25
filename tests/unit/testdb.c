#include "tests/unit/testdb.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "tests/unit/rules_fixture.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sqlite3.h>

int testdb_setup(void **state)
{
    struct testdb *db = memory_new(sizeof *db);
    *state = db;
    snprintf(db->folder, sizeof db->folder, "/dev/shm/gatehouse-test.XXXXXX");
    if (!mkdtemp(db->folder))
        return -1;
    setenv("XDG_STATE_HOME", db->folder, 1);
    return audit_open(&db->audit, &db->error);
}

int testdb_teardown(void **state)
{
    AUTO_FREE struct testdb *db = *state;
    audit_close(db->audit);
    return io_remove_tree(AT_FDCWD, db->folder);
}

struct audit_writer *testdb_start(const char *name, int64_t started_ms)
{
    struct audit *audit = NULL;
    struct audit_writer *writer = NULL;
    struct error error;
    AUTO_POLICY struct policy *policy = fixture_policy("env CI=hunter2\nallow write /w");
    struct audit_run run = { .name = name,
                             .command = "agent --api-key hunter2",
                             .workspace = "/w",
                             .project = "/w",
                             .home = "/home/me",
                             .in_force = policy,
                             .started_ms = started_ms };
    assert_int_equal(audit_open(&audit, &error), 0);
    assert_int_equal(audit_writer_start(audit, &run, NULL, NULL, &writer, &error), 0);
    return writer;
}

void testdb_finish(struct audit_writer *writer)
{
    struct error error;
    assert_int_equal(audit_writer_finish(writer, "exited", 0, &error), 0);
    audit_writer_free(writer);
}

uint64_t testdb_file(struct audit_writer *writer, enum op op, const char *path)
{
    static const struct rule rule = { .text = "allow write /w", .origin = "base" };
    struct request request = { .kind = op <= OP_LIST ? KIND_READ : KIND_WRITE,
                               .op = op,
                               .target = path };
    struct audit_event event = {
        .request = &request, .command = 1, .pid = 7, .verdict = VERDICT_ALLOW, .rule = &rule
    };
    return audit_write_event(writer, &event);
}

static int add_target(const struct audit_row *row, void *data)
{
    buffer_add_format(data, "%s ", row->target);
    return 0;
}

char *testdb_targets(struct testdb *db, struct audit_filter filter)
{
    struct buffer targets = { 0 };
    assert_int_equal(audit_query(db->audit, &filter, add_target, &targets, &db->error), 0);
    return buffer_take(&targets);
}

static int add_values(void *data, int count, char **values, char **names)
{
    for (int i = 0; i < count; i++)
        buffer_add_format(data, "%s|", values[i] ? values[i] : "");
    buffer_add_byte(data, '\n');
    return 0;
}

char *testdb_sql(struct testdb *db, const char *sql)
{
    AUTO_FREE char *path = string_format("%s/gatehouse/audit.db", db->folder);
    struct buffer rows = { 0 };
    sqlite3 *other;
    sqlite3_open(path, &other);
    if (sqlite3_exec(other, sql, add_values, &rows, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(other));
    sqlite3_close(other);
    return buffer_take(&rows);
}

void testdb_expect(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    free(text);
}
