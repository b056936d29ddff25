/* A timeline that follows a live run must end up as one that is read afterwards. */
#include "audit/report/effects.h"
#include "audit/report/effects_print.h"
#include "audit/undo/step_changes.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "tests/unit/testdb.h"
#include "tests/unit/undo_fixture.h"

static const struct audit_run run = { .id = 1, .workspace = "/w", .home = "/home/me" };

static uint64_t write_event(struct audit_writer *writer, int64_t step, struct request request)
{
    struct audit_event event = { &request, .step = step, .verdict = VERDICT_ALLOW,
                                 .result = request.kind == KIND_CONNECT ? RESULT_PENDING : 0 };
    return audit_write_event(writer, &event);
}

static void write_change(struct audit_writer *writer, int64_t step, enum op op, const char *path)
{
    write_event(writer, step, (struct request){ KIND_WRITE, op, .target = path });
}

static char *describe(struct effects *effects)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < effects_count(effects); i++) {
        const struct step_effects *entry = effects_at(effects, i);
        AUTO_FREE char *status = effects_print_status(entry);
        AUTO_FREE char *line = effects_print_line(&run, entry);
        buffer_add_format(&text, "%d %s: %s\n", (int)entry->step.number, status, line);
    }
    return buffer_take(&text);
}

static void catch_up(struct testdb *db, struct audit_writer *writer, struct effects *effects)
{
    assert_int_equal(audit_writer_sync(writer), 0);
    assert_int_equal(effects_update(effects, &db->error), 0);
}

static void an_update_adds_to_earlier_steps_too(void **state)
{
    struct testdb *db = *state;
    struct audit_writer *writer = testdb_start("a", 0);
    AUTO_EFFECTS struct effects *live = NULL;
    AUTO_EFFECTS struct effects *second = NULL;
    assert_int_equal(
        effects_open(db->audit, &run, (struct effects_options){ 0 }, &live, &db->error), 0);

    audit_write_step(writer, &(struct audit_step){ 1, .tool = "Bash", .summary = "serve" });
    uint64_t sent = write_event(
        writer, 1, (struct request){ KIND_CONNECT, OP_CONNECT, .target = "a.example.com:443" });
    uint64_t failed = write_event(
        writer, 1, (struct request){ KIND_CONNECT, OP_CONNECT, .target = "b.example.com:443" });
    write_change(writer, 1, OP_CREATE, "/w/draft");
    catch_up(db, writer, live);
    testdb_expect(describe(live), "1 running: a.example.com:443; b.example.com:443; added draft\n");

    audit_write_step_end(writer, &(struct audit_step){ 1, .result = STEP_OK });
    write_change(writer, 0, OP_MODIFY, "/w/planted");
    audit_write_step(writer, &(struct audit_step){ 2, .tool = "Bash", .summary = "install" });
    write_change(writer, 2, OP_CREATE, "/w/node_modules/a");
    audit_write_step_end(writer, &(struct audit_step){ 2, .result = STEP_FAILED });
    catch_up(db, writer, live);
    catch_up(db, writer, live);
    assert_int_equal(effects_first_updated(live), effects_count(live));

    audit_write_outcome(writer, sent, &(struct audit_outcome){ .bytes_out = 512 });
    audit_write_outcome(writer, failed, &(struct audit_outcome){ .result = -ECONNREFUSED });
    write_change(writer, 1, OP_DELETE, "/w/draft");
    catch_up(db, writer, live);
    assert_int_equal(effects_first_updated(live), 0);
    testdb_expect(
        describe(live),
        "1 ok: a.example.com:443 sent 512B\n0 : modified planted\n2 failed: 1 in packages\n");
    testdb_finish(writer);
    assert_int_equal(effects_open(db->audit, &run, (struct effects_options){ 2, .last_step = 2 },
                                  &second, &db->error),
                     0);
    testdb_expect(describe(second), "2 failed: 1 in packages\n");
}

static void a_change_that_fails_after_it_was_read_is_dropped(void **state)
{
    struct world world;
    struct error error;
    AUTO_STEP_CHANGES struct step_changes changes = { 0 };
    open_world(&world, 1);
    AUTO_FREE char *path = path_join(world.work, "new");
    start_recording(&world, INT64_MAX);
    struct journal_change change = { OP_CREATE, .at = pin(path), .step = 1 };
    assert_int_equal(recorder_before(&world.recorder, &change, 1, false, &error), 0);
    assert_int_equal(step_changes_follow(&changes, &world.journal, &error), 0);
    assert_non_null(step_changes_of(&changes, 1));
    recorder_after(&world.recorder, &change, -ENOSPC, -1);
    assert_int_equal(step_changes_follow(&changes, &world.journal, &error), 0);
    assert_null(step_changes_of(&changes, 1));
    close(change.at.parent);
    stop_recording(&world, false);
    close_world(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TESTDB_TEST(an_update_adds_to_earlier_steps_too),
        cmocka_unit_test(a_change_that_fails_after_it_was_read_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
