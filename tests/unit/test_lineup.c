#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/unit.h"
#include "tui/dashboard/link/hub_spawn.h"
#include "tui/dashboard/model/queue_cursor.h"
#include "tui/dashboard/widgets/keyboard.h"

#include <inttypes.h>

enum { ROOM = 20 };

struct world {
    struct host host;
    struct known_run run;
    struct inbox inbox;
    struct lineup lineup;
    int64_t now_ms;
    int64_t last_id;
};

static int set_up(void **state)
{
    struct world *world = *state = memory_new(sizeof *world);
    world->run = (struct known_run){
        .host = &world->host, .serial = 1, .label = (char *)"web", .home = (char *)"/h"
    };
    world->now_ms = 10000;
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;
    lineup_release(&world->lineup);
    inbox_release(&world->inbox);
    assert_int_equal(world->host.requests + world->host.request_bytes, 0);
    free(world);
    return 0;
}

static void paint(struct world *world)
{
    lineup_build(&world->lineup, &world->inbox, ROOM, world->now_ms);
}

static struct entry *arrive(struct world *world, const char *target, bool sensitive)
{
    AUTO_FREE char *text = string_format("{\"request\":{\"id\":%" PRId64
                                         ",\"kind\":\"write\",\"target\":\"%s\",\"sensitive\":%s}}",
                                         ++world->last_id, target, sensitive ? "true" : "false");
    struct json_lines_line line = { json_parse_line(text, strlen(text)), text, strlen(text) };
    struct entry *entry = inbox_add(&world->inbox, &world->run, &line, false);
    json_release(&line.message);
    entry->born_ms = world->now_ms;
    lineup_arrive(&world->lineup, entry, world->now_ms);
    paint(world);
    return entry;
}

static bool is_armed(struct world *world, int64_t key_ms)
{
    return !lineup_armed_ms(&world->lineup, key_ms, world->now_ms);
}

static void a_new_row_is_guarded_until_half_a_second_of_quiet(void **state)
{
    struct world *world = *state;
    arrive(world, "/a/1", false);
    world->now_ms += 499;
    assert_false(is_armed(world, 0));
    int64_t key_ms = world->now_ms;
    world->now_ms += 499;
    assert_false(is_armed(world, key_ms));
    world->now_ms += 1;
    assert_true(is_armed(world, key_ms));
    assert_true(is_armed(world, world->now_ms));
}

static void a_burst_forms_one_group_but_a_flood_cannot_keep_it_guarded(void **state)
{
    struct world *world = *state;
    for (int i = 0; i < 20; i++, world->now_ms += 100)
        arrive(world, "/a/file", false);
    assert_int_equal(world->lineup.choice.count, 5);
    assert_int_equal(world->inbox.first->late, 15);
    assert_true(is_armed(world, 0));
}

static void going_to_a_row_arms_it_but_losing_the_marks_does_not(void **state)
{
    struct world *world = *state;
    struct entry *first = arrive(world, "/a/1", false);
    arrive(world, "/b/1", false);
    world->now_ms += 1000;
    lineup_mark(&world->lineup);
    paint(world);
    lineup_move(&world->lineup, 1);
    paint(world);
    assert_true(is_armed(world, world->now_ms));
    inbox_remove(&world->inbox, first);
    paint(world);
    assert_int_equal(world->lineup.choice.count, 1);
    assert_false(is_armed(world, 0));
}

static void act_at_random(struct world *world, unsigned *seed, bool *by_person)
{
    static const char *const targets[] = { "/a/1", "/a/2", "/b/1", "/c/1", "/d/1" };
    int action = rand_r(seed) % 12, pick = rand_r(seed);
    struct entry *entry = inbox_next(&world->inbox, NULL);
    for (int skip = pick % 7; entry && skip; skip--)
        entry = inbox_next(&world->inbox, entry);
    *by_person = action >= 7;
    if (action < 3)
        arrive(world, targets[pick % COUNT_OF(targets)], pick % 11 == 0);
    else if (action < 7 && entry)
        inbox_remove(&world->inbox, entry);
    else if (action == 7)
        lineup_move(&world->lineup, pick % 5 - 2);
    else if (action == 8)
        lineup_mark(&world->lineup);
    else if (action == 9 && pick % 4 == 0)
        lineup_mark_all(&world->lineup, &world->inbox, world->now_ms);
    else if (action == 10)
        lineup_fold(&world->lineup, pick % 2 ? FOLD_OPEN : FOLD_SHUT);
    else if (action == 11)
        lineup_filter(&world->lineup, &world->inbox, pick % 4 ? "" : "/1");
    paint(world);
}

static bool holds(const struct choice *choice, int64_t serial)
{
    for (size_t i = 0; i < choice->count; i++)
        if (choice->serials[i] == serial)
            return true;
    return false;
}

static void nothing_joins_an_armed_choice_by_itself(void **state)
{
    struct world *world = *state;
    AUTO(choice_release) struct choice before = { 0 };
    unsigned seed = 1, guarded = 0;
    for (int step = 0; step < 20000; step++) {
        bool by_person;
        choice_copy(&before, &world->lineup.choice);
        world->now_ms += rand_r(&seed) % 400;
        act_at_random(world, &seed, &by_person);
        bool armed = is_armed(world, 0);
        guarded += !armed;
        for (size_t i = 0; i < world->lineup.choice.count; i++) {
            const struct entry *entry =
                inbox_by_serial(&world->inbox, world->lineup.choice.serials[i]);
            assert_true(entry->shown && !entry->late);
            assert_true(!entry->group->sensitive || world->lineup.choice.count == 1);
            assert_true(by_person || !armed || holds(&before, entry->serial));
        }
    }
    assert_in_range(guarded, 1000, 19000);
}

static bool is_paste(struct keyboard *keyboard, int64_t now_ms, const char *keys)
{
    struct burst burst = { 0 };
    for (; *keys; keys++)
        burst.keys[burst.count++] = *keys == '<'   ? PRESS_PASTE_START
                                    : *keys == '>' ? PRESS_PASTE_END
                                                   : *keys;
    keyboard_judge(keyboard, now_ms, &burst);
    return burst.pasted;
}

static void pastes_are_told_from_keys(void **state)
{
    struct keyboard keyboard = { 0 };
    assert_false(is_paste(&keyboard, 10000, "*ay"));
    assert_false(is_paste(&keyboard, 11000, "j j j jjjk"));
    assert_true(is_paste(&keyboard, 12000, "data"));
    assert_true(is_paste(&keyboard, 13000, "<a"));
    assert_true(is_paste(&keyboard, 14000, "a"));
    assert_true(is_paste(&keyboard, 14100, ">a"));
    assert_true(is_paste(&keyboard, 14110, "a"));
    assert_false(is_paste(&keyboard, 15000, "a"));
    assert_true(is_paste(&keyboard, 16000, "<"));
    assert_false(is_paste(&keyboard, 19000, "q"));
}

static void machines_are_named_after_their_commands(void **state)
{
    const char *cases[][2] = {
        { "ssh -p 2222 me@build", "build" },
        { "docker exec -i box", "box" },
        { "kubectl exec -i pod/api --", "api" },
        { "ssh far env PATH=/opt/bin", "far" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name = launch_name(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORLD_TEST(a_new_row_is_guarded_until_half_a_second_of_quiet),
        WORLD_TEST(a_burst_forms_one_group_but_a_flood_cannot_keep_it_guarded),
        WORLD_TEST(going_to_a_row_arms_it_but_losing_the_marks_does_not),
        WORLD_TEST(nothing_joins_an_armed_choice_by_itself),
        cmocka_unit_test(pastes_are_told_from_keys),
        cmocka_unit_test(machines_are_named_after_their_commands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
