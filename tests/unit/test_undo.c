/* Random file operations go through a recorder as the broker's would, and undo must then bring
 * back every checkpoint exactly, in any order. */
#include "audit/undo/end_state.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tests/unit/undo_fixture.h"

#include <fcntl.h>

enum { STEPS = 120, MAX_POINTS = 12 };

/* Returns how many paths it restored, and fails the test if it left one. */
static size_t undo_to(struct world *world, const char *point, bool dry_run)
{
    AUTO_UNDO struct undo undo;
    struct error error = { "" };
    struct undo_options options = { .to = point, .dry_run = dry_run };
    if (undo_run(NULL, &world->run, &options, &undo, &error) < 0)
        fail_msg("%s", error.message);
    for (size_t i = 0; i < undo.review.count; i++)
        if (undo.restore.steps[i].outcome != OUTCOME_RESTORED)
            fail_msg("seed %d: %s, to %s: %s", (int)world->run.started_ms,
                     undo.review.items[i].path, point, undo.restore.steps[i].reason);
    return undo_count(&undo, OUTCOME_RESTORED);
}

static void play(unsigned seed)
{
    struct world world;
    struct error error;
    AUTO_STRINGS struct string_list snapshots = { 0 };
    open_world(&world, seed);
    for (int i = 0; i < STEPS / 2; i++)
        random_step(&world);
    string_list_give(&snapshots, snapshot(world.work, true));
    start_recording(&world, INT64_MAX);
    for (int i = 0; i < STEPS; i++) {
        random_step(&world);
        if (!roll(&world, 30))
            assert_int_equal(end_state_record(&world.recorder, false, &error), 0);
        if (roll(&world, 20) || snapshots.count == MAX_POINTS)
            continue;
        assert_int_equal(end_state_checkpoint(&world.recorder, (int)snapshots.count, NULL, &error),
                         0);
        string_list_give(&snapshots, snapshot(world.work, false));
    }
    stop_recording(&world, seed % 3 == 0);
    AUTO_FREE char *end = snapshot(world.work, true);
    size_t points = snapshots.count;
    bool undone = false;
    for (size_t round = 0; round < points * 2 + 1; round++) {
        size_t point = round < points ? (seed + round) % points : roll(&world, (unsigned)points);
        bool redo = round == points * 2;
        if (redo && !undone)
            break;
        AUTO_FREE char *name =
            string_format(point || redo ? "%zu" : "start", redo ? points : point);
        if (round >= points && !roll(&world, 3))
            interrupt_undo(&world, (struct undo_options){ .to = name });
        undone |= undo_to(&world, name, false) > 0;
        AUTO_FREE char *actual = snapshot(world.work, redo || !point);
        const char *expected = redo ? end : snapshots.items[point];
        if (!text_equal(actual, expected))
            fail_msg("seed %u in %s, to %s:\n%s\nand not\n%s", seed, world.root, name, actual,
                     expected);
        if (undo_to(&world, name, true))
            fail_msg("seed %u in %s, to %s: more to undo", seed, world.root, name);
    }
    close_world(&world);
}

static void every_checkpoint_comes_back(void **state)
{
    play_seeds(play);
}

static char *make_file(struct world *world, const char *name, size_t size)
{
    char *path = path_join(world->work, name);
    AUTO_FREE char *bytes = memset(memory_new(size), 'x', size);
    assert_int_equal(io_write_file(AT_FDCWD, path, bytes, size, 0644), 0);
    return path;
}

static void a_full_journal_refuses_before_anything_is_lost(void **state)
{
    struct world world;
    open_world(&world, 1);
    AUTO_FREE char *large = make_file(&world, "large", 100000);
    AUTO_FREE char *small = make_file(&world, "small", 10);
    start_recording(&world, 50000);
    assert_int_equal(perform(&world, (struct journal_change){ .op = OP_DELETE }, large, NULL),
                     -EDQUOT);
    assert_int_equal(perform(&world, (struct journal_change){ .op = OP_DELETE }, small, NULL), 0);
    stop_recording(&world, false);
    assert_int_equal(undo_to(&world, NULL, false), 1);
    close_world(&world);
}

static void a_name_that_changed_since_it_was_pinned_is_resolved_again(void **state)
{
    struct world world;
    struct error error;
    open_world(&world, 1);
    AUTO_FREE char *path = path_join(world.work, "new");
    start_recording(&world, INT64_MAX);
    struct journal_change change = { OP_CREATE, .at = pin(path) };
    free(make_file(&world, "new", 10));
    assert_int_equal(recorder_before(&world.recorder, &change, 1, false, &error), -EAGAIN);
    close(change.at.parent);
    stop_recording(&world, false);
    close_world(&world);
}

static void old_journals_expire_unless_they_are_open(void **state)
{
    struct world world;
    struct error error;
    AUTO_JOURNAL_DIR struct journal_dir journal = JOURNAL_CLOSED;
    struct retention retention = { .age_ms = 1000000, .bytes = INT64_MAX };
    open_world(&world, 1);
    start_recording(&world, INT64_MAX);
    journal_dir_expire(retention, clock_wall_ms() + 2000000);
    stop_recording(&world, false);
    journal_dir_expire(retention, clock_wall_ms());
    assert_int_equal(journal_dir_open(&journal, &world.run, &error), 0);
    journal_dir_close(&journal);
    journal_dir_expire(retention, clock_wall_ms() + 2000000);
    assert_int_equal(journal_dir_open(&journal, &world.run, &error), -ESTALE);
    close_world(&world);
}

static void journals_behind_a_symlink_expire(void **state)
{
    struct world world;
    struct error error;
    AUTO_JOURNAL_DIR struct journal_dir journal = JOURNAL_CLOSED;
    open_world(&world, 1);
    AUTO_FREE char *link = path_join(world.root, "gatehouse/undo");
    AUTO_FREE char *elsewhere = path_join(world.root, "elsewhere");
    assert_int_equal(mkdir(elsewhere, 0700) | symlink(elsewhere, link), 0);
    start_recording(&world, INT64_MAX);
    stop_recording(&world, false);
    journal_dir_expire((struct retention){ .age_ms = 1000000 }, clock_wall_ms() + 2000000);
    assert_int_equal(journal_dir_open(&journal, &world.run, &error), -ESTALE);
    close_world(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_checkpoint_comes_back),
        cmocka_unit_test(a_full_journal_refuses_before_anything_is_lost),
        cmocka_unit_test(a_name_that_changed_since_it_was_pinned_is_resolved_again),
        cmocka_unit_test(old_journals_expire_unless_they_are_open),
        cmocka_unit_test(journals_behind_a_symlink_expire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
