/* history.h - a throwaway audit database, and runs to fill it with. */
#pragma once

#include "audit/query.h"
#include "audit/writer.h"

struct history {
    char folder[64];
    struct audit *audit;
    struct error error;
};

/* A cmocka fixture whose state is a struct history. */
int history_setup(void **state);
int history_teardown(void **state);

#define HISTORY_TEST(test) cmocka_unit_test_setup_teardown(test, history_setup, history_teardown)

struct audit_writer *history_start(const char *name, int64_t started_ms);
void history_finish(struct audit_writer *writer);

/* Allowed by a rule, for command 1. */
uint64_t history_file(struct audit_writer *writer, enum op op, const char *path);

/* The targets of the rows that a filter takes, each followed by a space. The caller frees them. */
char *history_targets(struct history *history, struct audit_filter filter);

/* Runs SQL as another program would, and returns the rows as lines of values that end with "|". The
 * caller frees them. */
char *history_sql(struct history *history, const char *sql);

void history_expect(char *text, const char *expected);
