/* Random steps go through a recorder, and are then taken back in a random order. Each undo must
 * give what is expected or change nothing, and a whole undo must still work afterwards. */
#include "audit/undo/end_state.h"
#include "audit/undo/line_merge.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tests/unit/undo_fixture.h"

#include <fcntl.h>

enum { STEPS = 12, ZONES = 3, FILES = 2, SLOTS = 10 };

/* Returns whether it went through. If not, it must have changed nothing. */
static bool undo_step(struct world *world, int step)
{
    AUTO_UNDO struct undo undo;
    struct error error = { "" };
    AUTO_FREE char *before = snapshot(world->work, true);
    if (undo_run(NULL, &world->run, &(struct undo_options){ .step = step }, &undo, &error) < 0)
        fail_msg("%s", error.message);
    for (size_t i = 0; i < undo.review.count; i++) {
        if (undo.restore.steps[i].outcome == OUTCOME_FAILED)
            fail_msg("seed %d, step %d, %s: %s", (int)world->run.started_ms, step,
                     undo.review.items[i].path, undo.restore.steps[i].reason);
    }
    AUTO_FREE char *after = snapshot(world->work, true);
    if (undo.refused)
        assert_string_equal(after, before);
    return !undo.refused;
}

static void expect(const struct world *world, const char *what, int step, char *actual,
                   const char *expected)
{
    if (!text_equal(actual, expected))
        fail_msg("seed %d in %s, %s %d:\n%s\nand not\n%s", (int)world->run.started_ms, world->root,
                 what, step, actual, expected);
    free(actual);
}

static void undo_all(struct world *world, const char *point, bool force)
{
    AUTO_UNDO struct undo undo;
    struct error error = { "" };
    struct undo_options options = { .to = point, .force = force };
    assert_int_equal(undo_run(NULL, &world->run, &options, &undo, &error), 0);
}

static void end_step(struct world *world)
{
    struct error error;
    for (unsigned slot = 0; slot < HANDLES; slot++)
        drop_handle(world, slot);
    if (!roll(world, 3))
        assert_int_equal(end_state_record(&world->recorder, false, &error), 0);
}

/* Each step works in one zone, so it is independent of the steps in the others. */
struct zoned_run {
    char *zones[ZONES];
    unsigned zone_of[STEPS + 1];
    char *found[STEPS + 1]; /* its zone, as each step found it */
};

static void record_zoned_steps(struct world *world, struct zoned_run *run)
{
    start_recording(world, INT64_MAX);
    for (int step = 1; step <= STEPS; step++) {
        world->step = (uint64_t)step;
        world->zone = run->zones[run->zone_of[step] = roll(world, ZONES)];
        run->found[step] = snapshot(world->zone, false);
        for (unsigned left = 1 + roll(world, 12); left; left--)
            random_step(world);
        end_step(world);
    }
    stop_recording(world, false);
}

static bool is_last_in_zone(const struct zoned_run *run, int step)
{
    for (int later = step + 1; later <= STEPS; later++)
        if (run->zone_of[later] == run->zone_of[step])
            return false;
    return true;
}

/* Any step may go through or not. It leaves the other zones alone, and can be taken back. */
static void try_any_step(struct world *world, const struct zoned_run *run)
{
    int step = 1 + (int)roll(world, STEPS);
    const char *other = run->zones[(run->zone_of[step] + 1) % ZONES];
    AUTO_FREE char *whole = snapshot(world->work, true);
    AUTO_FREE char *elsewhere = snapshot(other, true);
    undo_step(world, step);
    expect(world, "another zone after step", step, snapshot(other, true), elsewhere);
    AUTO_FREE char *after = snapshot(world->work, true);
    if (text_equal(after, whole) || roll(world, 2))
        return;
    undo_all(world, POINT_BEFORE_UNDO, false);
    expect(world, "redo of step", step, snapshot(world->work, true), whole);
}

/* The last step of a zone always goes back exactly, also again after a redo or an interruption. The
 * ones before it go back exactly too, or else are a conflict. */
static void unwind_zone(struct world *world, const struct zoned_run *run, unsigned zone)
{
    for (int step = STEPS; step; step--) {
        if (run->zone_of[step] != zone)
            continue;
        bool is_last = is_last_in_zone(run, step);
        if (is_last && !roll(world, 3)) {
            AUTO_FREE char *left = snapshot(world->work, true);
            assert_true(undo_step(world, step));
            AUTO_FREE char *undone = snapshot(world->work, true);
            if (!text_equal(left, undone))
                undo_all(world, POINT_BEFORE_UNDO, false);
        }
        if (is_last && !roll(world, 3))
            interrupt_undo(world, (struct undo_options){ .step = step });
        if (!undo_step(world, step)) {
            if (is_last)
                fail_msg("seed %d in %s: step %d conflicts", (int)world->run.started_ms,
                         world->root, step);
            return;
        }
        expect(world, "step", step, snapshot(run->zones[zone], false), run->found[step]);
    }
}

static void play_zones(unsigned seed)
{
    struct world world;
    struct zoned_run run = { 0 };
    open_world(&world, seed);
    for (int zone = 0; zone < ZONES; zone++) {
        world.zone = run.zones[zone] = string_format("%s/zone%d", world.work, zone);
        assert_int_equal(mkdir(world.zone, 0755), 0);
        for (int i = 0; i < 40; i++)
            random_step(&world);
    }
    AUTO_FREE char *start = snapshot(world.work, true);
    record_zoned_steps(&world, &run);
    for (unsigned zone = 0; zone < ZONES && seed % 2; zone++)
        unwind_zone(&world, &run, (seed + zone) % ZONES);
    for (int i = 0; i < (seed % 2 ? 2 : 8); i++)
        try_any_step(&world, &run);
    undo_all(&world, NULL, false);
    expect(&world, "the start, after steps:", STEPS, snapshot(world.work, true), start);
    for (int i = 0; i <= STEPS; i++) {
        free(run.found[i]);

        free(i < ZONES ? run.zones[i] : NULL);
    }
    close_world(&world);
}

static void a_step_goes_back_and_the_others_stay(void **state)
{
    play_seeds(play_zones);
}

/* A text file is slots of up to two lines, between lines that never change. A slot's value is the
 * number of the edit that last filled it, or 0 if it is empty. */
struct text_file {
    char *path;
    unsigned slots[SLOTS];
};

struct text_step {
    struct text_file *file;
    unsigned before[SLOTS];
    unsigned after[SLOTS];
    bool undone;
};

static char *text_of(const unsigned *slots)
{
    struct buffer text = { 0 };
    for (int slot = 0; slot < SLOTS; slot++) {
        buffer_add_format(&text, "slot %d\n", slot);
        for (unsigned line = 0; slots[slot] && line <= slots[slot] % 2; line++)
            buffer_add_format(&text, "line %u of edit %u\n", line, slots[slot]);
    }
    return buffer_take(&text);
}

/* In place, or as editors do, by way of a new file. */
static void save_text(struct world *world, const struct text_file *file)
{
    AUTO_FREE char *text = text_of(file->slots);
    AUTO_FREE char *temporary = roll(world, 2) ? string_format("%s.new", file->path) : NULL;
    AUTO_FD int fd = perform(world, (struct journal_change){ OP_MODIFY, .truncates = true },
                             temporary ?: file->path, NULL);
    assert_int_equal(io_write_all(fd, text, strlen(text)), 0);
    fd_close(&fd);
    if (temporary)
        assert_int_equal(
            perform(world, (struct journal_change){ .op = OP_RENAME }, file->path, temporary), 0);
}

static void edit_text(struct world *world, struct text_step *step, unsigned *edits)
{
    struct text_file *file = step->file;
    memcpy(step->before, file->slots, sizeof file->slots);
    for (unsigned left = 1 + roll(world, 2); left; left--) {
        file->slots[roll(world, SLOTS)] = roll(world, 4) ? ++*edits : 0;
        save_text(world, file);
    }
    memcpy(step->after, file->slots, sizeof file->slots);
}

static void rename_text(struct world *world, struct text_file *file)
{
    AUTO_FREE char *old = file->path;
    file->path = string_format("%s-%u", old, roll(world, 10));
    assert_int_equal(perform(world, (struct journal_change){ .op = OP_RENAME }, file->path, old),
                     0);
}

static void undo_text_step(struct world *world, struct text_step *step, int number)
{
    unsigned *slots = step->file->slots;
    bool conflicts = false;
    for (int i = 0; i < SLOTS && !step->undone; i++)
        conflicts |= step->before[i] != step->after[i] && slots[i] != step->before[i] &&
                     slots[i] != step->after[i];
    if (!conflicts && !roll(world, 4))
        interrupt_undo(world, (struct undo_options){ .step = number });
    if (undo_step(world, number) == conflicts)
        fail_msg("seed %d in %s: step %d should%s conflict", (int)world->run.started_ms,
                 world->root, number, conflicts ? "" : " not");
    bool applies = !conflicts && !step->undone;
    for (int i = 0; i < SLOTS && applies; i++)
        if (step->before[i] != step->after[i] && slots[i] != step->before[i]) {
            slots[i] = step->before[i];
            step->undone = true;
        }
    struct buffer actual = { 0 };
    AUTO_FREE char *expected = text_of(slots);
    assert_int_equal(io_read_file(AT_FDCWD, step->file->path, 4096, &actual), 0);
    expect(world, "step", number, buffer_take(&actual), expected);
}

static void play_texts(unsigned seed)
{
    struct world world;
    struct text_file files[FILES] = { 0 };
    struct text_step steps[STEPS + 1] = { 0 };
    unsigned edits = 0;
    open_world(&world, seed);
    for (int i = 0; i < FILES; i++) {
        files[i].path = string_format("%s/text%d", world.work, i);
        edit_text(&world, &(struct text_step){ .file = &files[i] }, &edits);
    }
    AUTO_FREE char *start = snapshot(world.work, true);
    struct path_classifier classifier = path_classifier_of(&world.run);
    start_recording(&world, INT64_MAX);
    world.recorder.classifier = &classifier;
    for (int step = 1; step <= STEPS; step++) {
        world.step = (uint64_t)step;
        steps[step].file = &files[roll(&world, FILES)];
        edit_text(&world, &steps[step], &edits);
        end_step(&world);
        world.step = STEPS + 1;
        if (!roll(&world, 8))
            rename_text(&world, steps[step].file);
    }
    stop_recording(&world, false);
    /* The user goes on with a file that the run has changed. */
    bool user_edits =
        seed % 3 == 0 && memcmp(steps[1].before, steps[1].file->slots, sizeof steps[1].before) != 0;
    if (user_edits)
        edit_text(&world, &(struct text_step){ .file = steps[1].file }, &edits);
    for (int round = 0; round < STEPS; round++) {
        int step = 1 + (int)roll(&world, STEPS);
        undo_text_step(&world, &steps[step], step);
    }
    undo_all(&world, NULL, user_edits);
    expect(&world, "the start, after steps:", STEPS, snapshot(world.work, true), start);
    for (int i = 0; i < FILES; i++)
        free(files[i].path);
    close_world(&world);
}

static void later_edits_to_other_lines_stay(void **state)
{
    play_seeds(play_texts);
}

static struct buffer borrow(const char *text)
{
    return (struct buffer){ (char *)text, .length = strlen(text) };
}

static void merges_take_neighbouring_lines_and_refuse_the_same(void **state)
{
    static const struct {
        const char *base, *ours, *theirs, *merged;
        size_t conflict;
    } cases[] = {
        { "a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n", 0 },
        { "a\nb\n", "a\nb\nc\n", "a\n", "a\nc\n", 0 },
        { "a\nb\n", "a\nx\nb\n", "a\nB\n", "a\nx\nB\n", 0 },
        { "a\r\nb\r\n", "A\r\nb\r\n", "a\r\nB\r\n", "A\r\nB\r\n", 0 },
        { "a\n", "a\nz\n", "y", "y\nz\n", 0 },
        { "a\nb", "A\nb", "a\nB", "A\nB", 0 },
        { "a\nb\n", "a\nB\n", "a\nB\n", "a\nB\n", 0 },
        { "", "", "a\n", "a\n", 0 },
        { "a\nb\n", "x\na\nB\n", "a\nC\n", NULL, 3 },
        { "a\nb\n", "a\nx\nb\n", "a\ny\nb\n", NULL, 2 },
        { "a\nb\n", "a\nx\nb\n", "", NULL, 2 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer base = borrow(cases[i].base), ours = borrow(cases[i].ours),
                      theirs = borrow(cases[i].theirs);
        AUTO_BUFFER struct buffer out = { 0 };
        assert_int_equal(line_merge(&base, &ours, &theirs, &out), cases[i].conflict);
        if (cases[i].merged)
            assert_string_equal(buffer_text(&out), cases[i].merged);
    }
}

static void a_long_file_merges_between_distant_changes(void **state)
{
    struct buffer texts[4] = { 0 }, out = { 0 };
    for (int line = 0; line < 20000; line++)
        for (int text = 0; text < 4; text++) {
            bool changed = ((text & 1) && line % 9000 == 1) || ((text & 2) && line == 5000);
            buffer_add_format(&texts[text], "%s %d\n", changed ? "changed" : "line", line);
        }
    assert_int_equal(line_merge(&texts[0], &texts[1], &texts[2], &out), 0);
    assert_true(text_equal(out.data, texts[3].data));
    assert_int_equal(line_merge_count(&texts[0], &texts[1]).added, 3);
    for (int text = 0; text < 4; text++)
        buffer_release(&texts[text]);
    buffer_release(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_goes_back_and_the_others_stay),
        cmocka_unit_test(later_edits_to_other_lines_stay),
        cmocka_unit_test(merges_take_neighbouring_lines_and_refuse_the_same),
        cmocka_unit_test(a_long_file_merges_between_distant_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
