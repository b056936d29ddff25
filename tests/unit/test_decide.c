#include "tests/unit/unit.h"

#include "supervisor/decide/once_grants.h"
#include "tests/unit/decide_fixture.h"

#define RULES "allow write /w\nask read /w/.env\ndeny read /w/private\nallow write /etc/one.conf\n"

static void expect(struct decide_fixture *fixture, struct process *process, enum op op,
                   const char *path, enum verdict verdict, enum decided_by by)
{
    struct request *request = fixture_file(op, path);
    AUTO_RULING struct ruling ruling = { 0 };
    decide(fixture->decider, process, request, &ruling);
    assert_int_equal(ruling.decision.verdict, verdict);
    assert_int_equal(ruling.by, by);
    if (verdict == VERDICT_ALLOW)
        decide_record_allowed(fixture->decider, process, request, &ruling, 0);
    if (verdict == VERDICT_DENY)
        decide_record_refused(fixture->decider, process, request, &ruling);
    request_free(request);
}

static void grant_once(struct process *process, enum op op, const char *path, bool below)
{
    struct request *request = fixture_file(op, path);
    once_grant_add(process, request, below,
                   &(struct ruling){ .decision.verdict = VERDICT_ALLOW, .by = BY_PERSON });
    request_free(request);
}

static void rules_decide_and_each_decision_is_recorded(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, RULES, ON_ASK_WAIT, 0);
    expect(f, f->first, OP_MODIFY, "/w/a", VERDICT_ALLOW, BY_RULE);
    expect(f, f->first, OP_READ, "/w/private", VERDICT_DENY, BY_RULE);
    expect(f, f->first, OP_READ, "/w/.env", VERDICT_ASK, BY_RULE);
    expect(f, f->first, OP_MODIFY, "/other/a", VERDICT_ASK, BY_DEFAULT);
    assert_int_equal(decider_counts(f->decider).refusals, 1);
    testdb_expect(
        decide_fixture_rows(f, "SELECT target, verdict FROM events WHERE verdict NOTNULL"),
        "/w/a|allow|\n/w/private|deny|\n");
}

static void unattended_allowing_never_reaches_what_is_sensitive(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, RULES, ON_ASK_ALLOW, 0);
    expect(f, f->first, OP_MODIFY, "/other/a", VERDICT_ALLOW, BY_UNATTENDED);
    expect(f, f->first, OP_READ, "/w/.env", VERDICT_DENY, BY_UNATTENDED);
    assert_false(decider_counts(f->decider).read_secret);
    testdb_finish(f->writer);
}

static void an_answer_for_once_covers_one_process_and_nothing_sensitive(void **state)
{
    struct decide_fixture *f =
        decide_fixture_new(state, RULES "ask write /other/key\n", ON_ASK_WAIT, 0);
    grant_once(f->first, OP_MODIFY, "/other", true);
    expect(f, f->first, OP_MODIFY, "/other/a", VERDICT_ALLOW, BY_PERSON);
    expect(f, f->first, OP_MODIFY, "/other-one/a", VERDICT_ASK, BY_DEFAULT);
    expect(f, f->first, OP_MODIFY, "/other/key", VERDICT_ASK, BY_RULE);
    expect(f, f->second, OP_MODIFY, "/other/a", VERDICT_ASK, BY_DEFAULT);
    testdb_finish(f->writer);
}

static void whoever_may_write_a_file_may_make_its_temporary_sibling(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, RULES, ON_ASK_WAIT, 0);
    expect(f, f->first, OP_CREATE, "/etc/one.conf.tmp.123", VERDICT_ALLOW, BY_RULE);
    expect(f, f->first, OP_CREATE, "/etc/two.conf.tmp.123", VERDICT_ASK, BY_DEFAULT);
    testdb_finish(f->writer);
}

static void a_question_that_timed_out_is_refused_at_once_from_then_on(void **state)
{
    struct decide_fixture *f = decide_fixture_new(state, RULES, ON_ASK_WAIT, 0);
    struct request *request = fixture_file(OP_MODIFY, "/other/a");
    assert_true(decide_note_timeout(f->decider, request));
    assert_false(decide_note_timeout(f->decider, request));
    expect(f, f->second, OP_MODIFY, "/other/a", VERDICT_DENY, BY_TIMEOUT);
    expect(f, f->second, OP_MODIFY, "/other/b", VERDICT_ASK, BY_DEFAULT);
    request_free(request);
    testdb_finish(f->writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTDB_TEST(rules_decide_and_each_decision_is_recorded),
        TESTDB_TEST(unattended_allowing_never_reaches_what_is_sensitive),
        TESTDB_TEST(an_answer_for_once_covers_one_process_and_nothing_sensitive),
        TESTDB_TEST(whoever_may_write_a_file_may_make_its_temporary_sibling),
        TESTDB_TEST(a_question_that_timed_out_is_refused_at_once_from_then_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
