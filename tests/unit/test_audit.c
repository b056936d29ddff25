#include "audit/query/parse_time.h"
#include "audit/write/saved_rules.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tests/unit/testdb.h"
#include "tests/unit/unit.h"

#include <poll.h>
#include <pthread.h>
#include <time.h>

static int keep_row(const struct audit_row *row, void *data)
{
    audit_row_free(*(struct audit_row **)data);
    *(struct audit_row **)data = audit_row_copy(row);
    return 0;
}

static void a_decision_comes_back_with_all_its_fields(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("web", 0);
    AUTO_STRINGS struct string_list shell = { 0 };
    AUTO_STRINGS struct string_list argv = { 0 };
    string_list_add_block(&shell, "sh\0-c\0it's \xff\0", 14);
    string_list_add_block(&argv, "git\0push\0--token=hunter2", 24);
    audit_write_command(writer, &(struct audit_command){ .serial = 1, .pid = 7, .argv = &shell });
    struct request request = { .kind = KIND_EXEC,
                               .op = OP_EXEC,
                               .target = "git push --token=hunter2",
                               .argv = argv,
                               .invoked = "git",
                               .program = "/usr/bin/git",
                               .cwd = "/w/\xff",
                               .writable = true };
    struct rule rule = { .text = "ask exec git push", .origin = "base" };
    struct audit_event event = { .request = &request,
                                 .command = 1,
                                 .started = 2,
                                 .pid = 8,
                                 .verdict = VERDICT_ALLOW,
                                 .by = BY_PERSON,
                                 .rule = &rule,
                                 .sensitive = true,
                                 .result = RESULT_PENDING,
                                 .request_id = 41,
                                 .who = "me",
                                 .reason = "fine",
                                 .lifetime = "once",
                                 .waited_ms = 9 };
    uint64_t number = audit_write_event(writer, &event);
    assert_int_equal(audit_writer_sync(writer), 0);

    struct audit_row *row = NULL;
    struct audit_filter filter = { .asked = true };
    assert_int_equal(audit_query(db->audit, &filter, keep_row, &row, &db->error), 0);
    assert_null(row->result);
    audit_write_outcome(writer, number, &(struct audit_outcome){ .has_status = true, .status = 3 });
    testdb_finish(writer);
    assert_int_equal(audit_query_id(db->audit, row->id, keep_row, &row, &db->error), 0);
    assert_string_equal(row->result, "ok");
    assert_true(row->status == 3 && row->number == number && row->request_id == 41);
    assert_true(row->sensitive && row->redacted && row->request.writable && row->by == BY_PERSON);
    assert_string_equal(row->request.argv.items[2], "--token=REDACTED");
    assert_string_equal(row->request.cwd, "/w/\xff");
    assert_string_equal(row->run_name, "web");
    assert_string_equal(row->command, "sh -c 'it'\\''s \xff' ''");
    audit_row_free(row);

    AUTO_STRINGS struct string_list found = { 0 };
    assert_int_equal(audit_command_find(db->audit, 1, 1, &found, NULL, NULL, &db->error), 0);
    assert_int_equal(found.count, 4);
    assert_string_equal(found.items[2], "it's \xff");
    testdb_expect(testdb_sql(db, "SELECT kind, verdict, \"by\", rule, result, status, argv,"
                                 " who, sensitive FROM events WHERE request = 41"),
                  "exec|allow|person|ask exec git push|ok|3|"
                  "[\"git\",\"push\",\"--token=REDACTED\"]|me|1|\n");
    testdb_expect(
        testdb_sql(db, "SELECT name, command, state, status, policy LIKE"
                       " '%env CI=REDACTED %allow write /w %', instr(policy, 'hunter2') FROM runs"),
        "web|agent --api-key REDACTED|exited|0|1|0|\n");

    writer = testdb_start("next", 0);
    assert_int_equal(audit_request_id(writer), 42);
    assert_int_equal(audit_request_id(writer), 43);
    testdb_finish(writer);
}

/* The views spell the stored bits out by hand, so this also pins the enums' order. */
static void the_views_name_every_kind_op_and_decider(void **state)
{
    struct audit_writer *writer = testdb_start("a", 0);
    AUTO_BUFFER struct buffer expected = { 0 };
    for (int op = 0; op < OP_COUNT; op++) {
        struct request request = { .kind = op % KIND_COUNT, .op = op, .target = "t" };
        audit_write_event(
            writer,
            &(struct audit_event){ .request = &request, .by = op % BY_COUNT, .result = -EACCES });
        buffer_add_format(&expected, "%s|%s|%s|EACCES|\n", kind_name(request.kind), op_name(op),
                          decided_by_name(op % BY_COUNT));
    }
    testdb_finish(writer);
    testdb_expect(
        testdb_sql(*state, "SELECT kind, op, \"by\", result FROM events WHERE verdict = 'deny'"),
        expected.data);
}

static void coalescing_keeps_counts_and_the_order_of_changes(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    for (int i = 0; i < 1000; i++)
        testdb_file(writer, OP_READ, i % 2 ? "/r" : "/s");
    testdb_file(writer, OP_CREATE, "/x");
    testdb_file(writer, OP_DELETE, "/y");
    testdb_file(writer, OP_CREATE, "/x");
    testdb_finish(writer);
    testdb_expect(testdb_sql(db, "SELECT sum(count), count(*) FROM events WHERE op = 'read'"),
                  "1000|2|\n");
    testdb_expect(testdb_targets(db, (struct audit_filter){ .kinds = 1 << KIND_WRITE }),
                  "/x /y /x ");
    struct audit_use use;
    assert_int_equal(audit_rule_use(db->audit, 0, "allow write /w", &use, &db->error), 0);
    assert_int_equal(use.hits, 1003);
}

enum { PER_THREAD = 5000 };

static void *write_many(void *writer)
{
    for (int i = 0; i < PER_THREAD; i++) {
        AUTO_FREE char *path = string_format("/w/%d/File%d", gettid(), i);
        testdb_file(writer, i % 1000 == 999 ? OP_DELETE : OP_READ, path);
    }
    return NULL;
}

/* Whatever the indexes skip, the rows are those that plain SQL gives. */
static void filters_agree_with_sql(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writers[] = { testdb_start("a", 0), testdb_start("b", 0) };
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, write_many, writers[i % 2]);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    testdb_finish(writers[0]);
    testdb_finish(writers[1]);
    testdb_expect(testdb_sql(db, "SELECT sum(count) FROM events WHERE verdict = 'allow'"),
                  "20000|\n");
    AUTO_FREE char *middle = testdb_sql(db, "SELECT time_ms FROM events WHERE id = 9000");
    int64_t middle_ms = strtoll(middle, NULL, 10);
    const struct {
        struct audit_filter filter;
        const char *where;
    } cases[] = {
        { { .run = 2 }, "run = 2 ORDER BY id" },
        { { .match = "fILE4321" }, "target LIKE '%file4321%' ORDER BY id" },
        { { .match = "77", .backwards = true }, "target LIKE '%77%' ORDER BY id DESC" },
        { { .ops = 1 << OP_DELETE, .run = 1 }, "op = 'delete' AND run = 1 ORDER BY id" },
        { { .notable = true }, "kind <> 'read' ORDER BY id" },
        { { .before_id = 8200, .backwards = true, .limit = 30 },
          "id < 8200 ORDER BY id DESC LIMIT 30" },
        { { .after_id = 4090, .limit = 9, .project = "/w" }, "id > 4090 ORDER BY id LIMIT 9" },
        { { .since_ms = middle_ms }, "time_ms >= (SELECT time_ms FROM events WHERE id = 9000)" },
        { { .until_ms = middle_ms }, "time_ms < (SELECT time_ms FROM events WHERE id = 9000)" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *sql = string_format(
            "SELECT group_concat(target || ' ', '') FROM (SELECT target FROM events WHERE %s)",
            cases[i].where);
        AUTO_FREE char *targets = testdb_targets(db, cases[i].filter);
        AUTO_FREE char *expected = string_format("%s|\n", targets);
        testdb_expect(testdb_sql(db, sql), expected);
    }
}

static void write_refusal(struct audit_writer *writer, enum kind kind, const char *target)
{
    struct request request = { .kind = kind,
                               .op = kind == KIND_EXEC ? OP_EXEC : OP_READ,
                               .target = target };
    audit_write_event(writer, &(struct audit_event){ .request = &request, .by = BY_TIMEOUT });
}

static void long_rows_keep_their_place_among_short_ones(void **state)
{
    struct audit_writer *writer = testdb_start("a", 0);
    AUTO_BUFFER struct buffer all = { 0 };
    AUTO_BUFFER struct buffer execs = { 0 };
    for (int i = 0; i < 60; i++) {
        AUTO_FREE char *target = string_format("/%0*d", i % 3 ? 870 + i : 5, i);
        write_refusal(writer, i % 2 ? KIND_EXEC : KIND_READ, target);
        buffer_add_format(&all, "%s ", target);
        if (i % 2)
            buffer_add_format(&execs, "%s ", target);
    }
    testdb_finish(writer);
    struct audit_filter refused = { .verdicts = 1 << VERDICT_DENY };
    testdb_expect(testdb_targets(*state, refused), all.data);
    testdb_expect(testdb_targets(*state, (struct audit_filter){ .ops = 1 << OP_EXEC }), execs.data);
    refused.backwards = true;
    refused.limit = 3;
    AUTO_FREE char *last = string_format("/%0929d /%0928d /00057 ", 59, 58);
    testdb_expect(testdb_targets(*state, refused), last);
}

static int add_command(const struct audit_row *row, void *data)
{
    buffer_add_format(data, "%.3s ", row->command ? row->command : "-");
    return 0;
}

static void each_row_has_its_own_runs_command(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writers[] = { testdb_start("a", 0), testdb_start("b", 0),
                                       testdb_start("c", 0) };
    for (int i = 0; i < 2; i++) {
        AUTO_STRINGS struct string_list argv = { 0 };
        string_list_give(&argv, i ? string_format("two%02000d", 0) : string_copy("one"));
        audit_write_command(writers[i], &(struct audit_command){ .serial = 1, .argv = &argv });
    }
    for (const char *at = "00120n01"; *at; at++) {
        struct audit_writer *writer = writers[*at == 'n' ? 1 : *at - '0'];
        if (*at == 'n')
            audit_write_note(writer, "pause", "");
        else
            testdb_file(writer, OP_MODIFY, at);
        assert_int_equal(audit_writer_sync(writer), 0);
    }
    AUTO_BUFFER struct buffer commands = { 0 };
    struct audit_filter filter = { .after_id = 3 };
    assert_int_equal(audit_query(db->audit, &filter, add_command, &commands, &db->error), 0);
    assert_string_equal(commands.data, "one one two - one - one two ");
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        testdb_finish(writers[i]);
}

static void a_batch_reaches_a_watcher_unasked(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    AUTO_FD int watch = audit_watch(db->audit, &db->error);
    testdb_file(writer, OP_READ, "/new");
    assert_int_equal(poll(&(struct pollfd){ .fd = watch, .events = POLLIN }, 1, 60000), 1);
    testdb_expect(testdb_targets(db, (struct audit_filter){ .decisions = true }), "/new ");
    testdb_finish(writer);
}

static int add_line(const struct saved_rule *rule, void *data)
{
    buffer_add_format(data, "%s;", rule->line);
    return 0;
}

static char *saved_lines(struct testdb *db, const char *project, int64_t run)
{
    struct buffer lines = { 0 };
    assert_int_equal(saved_each(db->audit, project, run, add_line, &lines, &db->error), 0);
    return buffer_take(&lines);
}

static void saved_rules_hold_for_their_lifetimes(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    struct saved_rule rules[] = {
        { .line = "always", .lifetime = FOR_ALWAYS, .project = "/other" },
        { .line = "project", .lifetime = FOR_PROJECT, .project = "/w" },
        { .line = "run", .lifetime = FOR_RUN, .project = "/w", .run = 1 },
        { .line = "timed", .lifetime = FOR_DURATION, .project = "/w", .expires_ms = INT64_MAX },
        { .line = "lapsed", .lifetime = FOR_DURATION, .project = "/w", .expires_ms = 1 },
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        assert_int_equal(saved_add(db->audit, &rules[i], &db->error), 0);
    assert_int_equal(saved_add(db->audit, &rules[1], &db->error), 1);
    assert_int_equal(rules[1].id, 2);
    testdb_expect(saved_lines(db, "/w", 1), "always;project;run;timed;");
    testdb_expect(saved_lines(db, "/w", 0), "always;project;timed;");
    testdb_expect(saved_lines(db, "/v", 0), "always;");
    testdb_expect(saved_lines(db, NULL, -1), "always;project;run;timed;");
    testdb_finish(writer);
    assert_int_equal(saved_remove(db->audit, 2, "me", &db->error), 0);
    assert_int_equal(saved_remove(db->audit, 2, "me", &db->error), -ENOENT);
    testdb_expect(saved_lines(db, NULL, -1), "always;timed;");
    testdb_expect(testdb_sql(db, "SELECT op, target, who FROM events WHERE rule_id = 2"),
                  "add|project||\nremove|project|me|\n");
}

static void a_saved_rule_keeps_no_secret(void **state)
{
    struct testdb *db = *state;
    struct saved_rule rule = { .line = "allow exec 'my tool' --password 'hunter 2' ~/*",
                               .lifetime = FOR_ALWAYS };
    assert_int_equal(saved_add(db->audit, &rule, &db->error), 0);
    assert_int_equal(saved_add(db->audit, &rule, &db->error), 1);
    AUTO_FREE char *line = saved_lines(db, NULL, 0);
    assert_true(text_starts(line, "allow exec 'my tool' --password REDACTED.") &&
                text_ends(line, " ~/*;"));
    assert_true(redact_hash_matches(line, "hunter 2") && !redact_hash_matches(line, "hunter 3"));
    testdb_expect(testdb_sql(db, "SELECT target FROM events"),
                  "allow exec 'my tool' --password REDACTED ~/*|\n");
    const char *refused[] = { "env API_TOKEN=hunter2", "deny exec tool --token=hunt*",
                              "allow exec tool --token=hunt$HOME" };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        rule.line = refused[i];
        assert_int_equal(saved_add(db->audit, &rule, &db->error), -EINVAL);
        assert_null(strstr(db->error.message, "hunt"));
    }
}

static void trust_is_bound_to_the_content(void **state)
{
    struct testdb *db = *state;
    bool trusted;
    assert_int_equal(saved_trust(db->audit, "/w", "one", "me", &db->error), 0);
    saved_is_trusted(db->audit, "/w", "one", &trusted, &db->error);
    assert_true(trusted);
    saved_is_trusted(db->audit, "/w", "two", &trusted, &db->error);
    assert_false(trusted);
    assert_int_equal(saved_trust(db->audit, "/w", NULL, "me", &db->error), 0);
    saved_is_trusted(db->audit, "/w", "one", &trusted, &db->error);
    assert_false(trusted);
}

static void times_read_as_people_type_them(void **state)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    const int64_t now_ms = 1774868400000; /* the day after the clocks went forward, at 13:00 */
    const char *cases[][2] = {
        { "now", "2026-03-30T11:00:00.000Z" },
        { "2h", "2026-03-30T09:00:00.000Z" },
        { " 1h30m Ago ", "2026-03-30T09:30:00.000Z" },
        { "today", "2026-03-29T22:00:00.000Z" },
        { "Yesterday", "2026-03-28T23:00:00.000Z" },
        { "yesterday 14:00", "2026-03-29T12:00:00.000Z" },
        { "9:05", "2026-03-30T07:05:00.000Z" },
        { "2026-12-01", "2026-11-30T23:00:00.000Z" },
        { "2026-12-01 14:00", "2026-12-01T13:00:00.000Z" },
        { "2026-12-01T14:00:01.25Z", "2026-12-01T14:00:01.250Z" },
        { "2026-12-01t14:00:00-05:30", "2026-12-01T19:30:00.000Z" },
        { "@86400", "1970-01-02T00:00:00.000Z" },
    };
    struct error error;
    int64_t ms;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse_time(cases[i][0], now_ms, &ms, &error), 0);
        assert_string_equal(time_label(ms).text, cases[i][1]);
    }
    const char *bad[] = {
        "", "soon", "2026-02-30", "2026-13-01", "25:00", "2026-12-01 noon", "-2h"
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(parse_time(bad[i], now_ms, &ms, &error), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTDB_TEST(a_decision_comes_back_with_all_its_fields),
        TESTDB_TEST(the_views_name_every_kind_op_and_decider),
        TESTDB_TEST(coalescing_keeps_counts_and_the_order_of_changes),
        TESTDB_TEST(filters_agree_with_sql),
        TESTDB_TEST(long_rows_keep_their_place_among_short_ones),
        TESTDB_TEST(each_row_has_its_own_runs_command),
        TESTDB_TEST(a_batch_reaches_a_watcher_unasked),
        TESTDB_TEST(saved_rules_hold_for_their_lifetimes),
        TESTDB_TEST(a_saved_rule_keeps_no_secret),
        TESTDB_TEST(trust_is_bound_to_the_content),
        cmocka_unit_test(times_read_as_people_type_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
