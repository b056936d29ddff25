/* testdb.h - a throwaway audit database, and runs to fill it with. */
#pragma once

#include "audit/query/query.h"
#include "audit/write/writer.h"

struct testdb {
    char folder[64];
    struct audit *audit;
    struct error error;
};

/* A cmocka fixture whose state is a struct testdb. */
int testdb_setup(void **state);
int testdb_teardown(void **state);

#define TESTDB_TEST(test) cmocka_unit_test_setup_teardown(test, testdb_setup, testdb_teardown)

struct audit_writer *testdb_start(const char *name, int64_t started_ms);
void testdb_finish(struct audit_writer *writer);

/* Allowed by a rule, for command 1. */
uint64_t testdb_file(struct audit_writer *writer, enum op op, const char *path);

/* The targets of the rows that a filter takes, each followed by a space. The caller frees them. */
char *testdb_targets(struct testdb *db, struct audit_filter filter);

/* Runs SQL as another program would, and returns the rows as lines of values that end with "|". The
 * caller frees them. */
char *testdb_sql(struct testdb *db, const char *sql);

void testdb_expect(char *text, const char *expected);
