#include "tests/unit/decide_fixture.h"

#include "share/base/memory.h"
#include "supervisor/core/loop_post.h"

static struct decide_fixture fixtures[32];
static size_t fixture_count;

static struct process *process_new(pid_t pid)
{
    struct command *command = memory_new(sizeof *command);
    *command = (struct command){ .serial = 1, .cwd = string_copy(WORK), .references = 1 };
    string_list_add(&command->argv, "cat");
    struct process process = { .pid = pid,
                               .pidfd = -1,
                               .references = 1,
                               .command = command,
                               .lock = PTHREAD_MUTEX_INITIALIZER };
    return memory_copy(&process, sizeof process);
}

struct decide_fixture *decide_fixture_new(void **state, const char *rules, enum on_ask on_ask,
                                          int64_t timeout_ms)
{
    struct decide_fixture *fixture = &fixtures[fixture_count++];
    AUTO_POLICY struct policy *policy = fixture_policy(rules);
    fixture->db = *state;
    uv_loop_init(&fixture->loop);
    loop_post_init(&fixture->loop);
    fixture->writer = testdb_start("run", 1000);
    fixture->decider = decider_new(policy, on_ask, fixture->writer, HOME);
    fixture->queue = queue_new(&fixture->loop, fixture->decider,
                               processes_new(0, WORK, false, fixture->writer, NULL),
                               fixture->writer, (struct ask_timeouts){ timeout_ms, timeout_ms });
    fixture->first = process_new(101);
    fixture->second = process_new(102);
    return fixture;
}

char *decide_fixture_rows(struct decide_fixture *fixture, const char *sql)
{
    testdb_finish(fixture->writer);
    return testdb_sql(fixture->db, sql);
}
