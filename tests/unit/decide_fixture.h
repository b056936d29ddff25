/* decide_fixture.h - a decider with its queue and a throwaway history, and two processes that ask.
 */
#pragma once

#include "supervisor/decide/queue.h"
#include "supervisor/process/process_table.h"
#include "tests/unit/rules_fixture.h"
#include "tests/unit/testdb.h"

struct decide_fixture {
    struct testdb *db;
    uv_loop_t loop;
    struct audit_writer *writer;
    struct decider *decider;
    struct queue *queue;
    struct process *first, *second;
};

/* Within a TESTDB_TEST. As in a supervisor, it lasts until the process exits. */
struct decide_fixture *decide_fixture_new(void **state, const char *rules, enum on_ask on_ask,
                                          int64_t timeout_ms);

/* Finishes the history, and returns rows of it as testdb_sql does. */
char *decide_fixture_rows(struct decide_fixture *fixture, const char *sql);
