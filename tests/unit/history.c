#include "tests/unit/history.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sqlite3.h>

int history_setup(void **state)
{
    struct history *history = memory_new(sizeof *history);
    *state = history;
    snprintf(history->folder, sizeof history->folder, "/dev/shm/gatehouse-test.XXXXXX");
    if (!mkdtemp(history->folder))
        return -1;
    setenv("XDG_STATE_HOME", history->folder, 1);
    return audit_open(&history->audit, &history->error);
}

int history_teardown(void **state)
{
    AUTO_FREE struct history *history = *state;
    audit_close(history->audit);
    return io_remove_tree(AT_FDCWD, history->folder);
}

struct audit_writer *history_start(const char *name, int64_t started_ms)
{
    struct audit *audit = NULL;
    struct audit_writer *writer = NULL;
    struct error error;
    struct audit_run run = { .name = name,
                             .command = "agent --api-key hunter2",
                             .workspace = "/w",
                             .project = "/w",
                             .home = "/home/me",
                             .policy = "env CI=hunter2\nallow write /w\n",
                             .started_ms = started_ms };
    assert_int_equal(audit_open(&audit, &error), 0);
    assert_int_equal(audit_writer_start(audit, &run, NULL, NULL, &writer, &error), 0);
    return writer;
}

void history_finish(struct audit_writer *writer)
{
    struct error error;
    assert_int_equal(audit_writer_finish(writer, "exited", 0, &error), 0);
    audit_writer_free(writer);
}

uint64_t history_file(struct audit_writer *writer, enum op op, const char *path)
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

char *history_targets(struct history *history, struct audit_filter filter)
{
    struct buffer targets = { 0 };
    assert_int_equal(audit_query(history->audit, &filter, add_target, &targets, &history->error),
                     0);
    return buffer_take(&targets);
}

static int add_values(void *data, int count, char **values, char **names)
{
    for (int i = 0; i < count; i++)
        buffer_add_format(data, "%s|", values[i] ? values[i] : "");
    buffer_add_byte(data, '\n');
    return 0;
}

char *history_sql(struct history *history, const char *sql)
{
    AUTO_FREE char *path = string_format("%s/gatehouse/audit.db", history->folder);
    struct buffer rows = { 0 };
    sqlite3 *db;
    sqlite3_open(path, &db);
    if (sqlite3_exec(db, sql, add_values, &rows, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    sqlite3_close(db);
    return buffer_take(&rows);
}

void history_expect(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    free(text);
}
