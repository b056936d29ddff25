#include "tests/unit/unit.h"

#include "tests/unit/decide_fixture.h"

#include <errno.h>

struct asker {
    uv_loop_t *loop;
    struct ticket *ticket;
    int answers;
    enum verdict verdict;
    enum decided_by by;
};

static const struct answer allow = { VERDICT_ALLOW, .who = "someone", .lifetime = "once",
                                     .once = true };

static void on_answer(const struct ruling *ruling, void *data)
{
    struct asker *asker = data;
    asker->answers++;
    asker->verdict = ruling->decision.verdict;
    asker->by = ruling->by;
    uv_stop(asker->loop);
}

static void ask(struct decide_fixture *f, struct process *process, const char *path,
                struct asker *asker)
{
    struct request *request = fixture_file(OP_MODIFY, path);
    AUTO_RULING struct ruling ruling = { 0 };
    decide(f->decider, process, request, &ruling);
    assert_int_equal(ruling.decision.verdict, VERDICT_ASK);
    *asker = (struct asker){ &f->loop, .ticket = queue_ask(f->queue, process, request, &ruling,
                                                           on_answer, asker) };
    request_free(request);
}

static void await_answer(struct decide_fixture *f, const struct asker *asker)
{
    while (!asker->answers)
        uv_run(&f->loop, UV_RUN_DEFAULT);
}

static void equal_requests_are_one_question_that_is_answered_once(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, "", ON_ASK_WAIT, 0);
    struct asker one, two, other;
    ask(f, f->first, "/x/a", &one);
    ask(f, f->second, "/x/a", &two);
    ask(f, f->second, "/x/b", &other);
    const struct question *question = queue_next(f->queue, NULL);
    int64_t id = question->id;
    assert_int_equal(queue_length(f->queue), 2);
    assert_int_equal(question->count, 2);

    assert_int_equal(queue_answer(f->queue, id, &allow), 0);
    assert_int_equal(queue_answer(f->queue, id, &allow), -ESTALE);
    assert_int_equal(one.answers, 0);
    await_answer(f, &one);
    assert_true(one.verdict == VERDICT_ALLOW && two.answers == 1 && !other.answers);
    /* Read while the writer is still open: the answer was on the disk before the release. */
    testdb_expect(testdb_sql(f->db, "SELECT target, verdict FROM events WHERE verdict NOTNULL"),
                  "/x/a|allow|\n");
    testdb_finish(f->writer);
}

static void the_agent_and_a_command_share_no_question(void **state)
{
    struct decide_fixture *f =
        decide_fixture_new(state, "deny write /y --by agent", ON_ASK_WAIT, 0);
    f->first->role = ROLE_AGENT;
    struct asker agent, command, other;
    ask(f, f->first, "/x/a", &agent);
    ask(f, f->second, "/x/a", &command);
    assert_int_equal(queue_length(f->queue), 2);

    ask(f, f->second, "/y", &other);
    AUTO_RULING struct ruling ruling = { 0 };
    decide(f->decider, f->first, &(struct request){ KIND_WRITE, OP_MODIFY, .target = "/y" },
           &ruling);
    assert_int_equal(ruling.decision.verdict, VERDICT_DENY);
    testdb_finish(f->writer);
}

static void an_id_is_never_used_again(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, "", ON_ASK_WAIT, 0);
    struct asker asker;
    ask(f, f->first, "/x/a", &asker);
    int64_t withdrawn = queue_next(f->queue, NULL)->id;
    queue_withdraw(asker.ticket, false);
    ask(f, f->first, "/x/a", &asker);
    assert_int_equal(queue_answer(f->queue, withdrawn, &allow), -ESTALE);

    int64_t restarted = queue_next(f->queue, NULL)->id;
    queue_withdraw(asker.ticket, true);
    ask(f, f->first, "/x/a", &asker);
    assert_int_equal(queue_find(f->queue, restarted)->count, 1);
    testdb_finish(f->writer);
}

static void each_asker_that_gives_up_is_recorded(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, "", ON_ASK_WAIT, 0);
    struct asker one, two, restarts, answered, left;
    ask(f, f->first, "/x/shared", &one);
    ask(f, f->second, "/x/shared", &two);
    queue_withdraw(one.ticket, false);
    queue_withdraw(two.ticket, false);

    ask(f, f->first, "/x/restarts", &restarts);
    queue_withdraw(restarts.ticket, true);
    ask(f, f->first, "/x/restarts", &restarts);
    queue_withdraw(restarts.ticket, true);
    while (queue_length(f->queue))
        uv_run(&f->loop, UV_RUN_ONCE);

    ask(f, f->first, "/x/answered", &answered);
    ask(f, f->second, "/x/answered", &two);
    assert_int_equal(queue_answer(f->queue, queue_next(f->queue, NULL)->id, &allow), 0);
    queue_withdraw(two.ticket, false);
    await_answer(f, &answered);

    ask(f, f->first, "/x/left", &left);
    queue_finish(f->queue);
    testdb_finish(f->writer);
    testdb_expect(
        testdb_sql(f->db, "SELECT target, request FROM events WHERE \"by\" = 'withdrawn'"),
        "/x/shared||\n/x/shared|1|\n/x/restarts|2|\n/x/left|4|\n");
}

static void an_unanswered_question_is_refused(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, "", ON_ASK_WAIT, 1);
    struct asker asker;
    ask(f, f->first, "/x/a", &asker);
    await_answer(f, &asker);
    assert_true(asker.verdict == VERDICT_DENY && asker.by == BY_TIMEOUT);
    assert_int_equal(queue_length(f->queue), 0);
    testdb_finish(f->writer);
}

static void new_rules_release_what_they_decide(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, "", ON_ASK_WAIT, 0);
    struct asker allowed, denied, guarded, left;
    ask(f, f->first, "/x/allowed", &allowed);
    ask(f, f->first, "/x/denied", &denied);
    ask(f, f->first, "/x/guarded", &guarded);
    ask(f, f->first, "/x/left", &left);
    AUTO_POLICY struct policy *policy =
        fixture_policy("allow write /x/allowed\ndeny write /x/denied\nask write /x/guarded\n");
    decider_use_policy(f->decider, policy);
    queue_decide_again(f->queue);
    assert_true(allowed.answers && allowed.verdict == VERDICT_ALLOW);
    assert_true(denied.answers && denied.verdict == VERDICT_DENY);
    /* It has become sensitive, so an answer to the old question must not reach it. */
    assert_true(guarded.answers && guarded.verdict == VERDICT_DENY);
    assert_string_equal(queue_next(f->queue, NULL)->request->target, "/x/left");
    testdb_finish(f->writer);
}

static void a_full_queue_refuses(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, "", ON_ASK_WAIT, 0);
    static struct asker askers[MAX_QUESTIONS + 1];
    for (int i = 0; i <= MAX_QUESTIONS; i++) {
        char path[32];
        snprintf(path, sizeof path, "/x/%d", i);
        ask(f, f->first, path, &askers[i]);
    }
    await_answer(f, &askers[MAX_QUESTIONS]);
    assert_int_equal(askers[MAX_QUESTIONS].verdict, VERDICT_DENY);
    assert_int_equal(queue_length(f->queue), MAX_QUESTIONS);
    testdb_finish(f->writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTDB_TEST(equal_requests_are_one_question_that_is_answered_once),
        TESTDB_TEST(the_agent_and_a_command_share_no_question),
        TESTDB_TEST(an_id_is_never_used_again),
        TESTDB_TEST(each_asker_that_gives_up_is_recorded),
        TESTDB_TEST(an_unanswered_question_is_refused),
        TESTDB_TEST(new_rules_release_what_they_decide),
        TESTDB_TEST(a_full_queue_refuses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
