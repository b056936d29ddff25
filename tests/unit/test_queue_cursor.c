#include "share/base/memory.h"
#include "share/base/text.h"
#include "tests/unit/unit.h"
#include "tui/dashboard/link/hub_link.h"
#include "tui/dashboard/model/queue_cursor.h"
#include "tui/dashboard/widgets/keyboard.h"

#include <inttypes.h>

enum { ROOM = 20 };

struct fixture {
    struct hub_link link;
    struct known_run run;
    struct request_list requests;
    struct queue_cursor queue;
    int64_t now_ms;
    int64_t last_id;
    int step; /* of the next request */
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = memory_new(sizeof *fixture);
    fixture->run = (struct known_run){
        .link = &fixture->link, .serial = 1, .label = (char *)"web", .home = (char *)"/h"
    };
    fixture->now_ms = 10000;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    queue_cursor_release(&fixture->queue);
    requests_release(&fixture->requests);
    assert_int_equal(fixture->link.request_count + fixture->link.request_bytes, 0);
    free(fixture);
    return 0;
}

static void paint(struct fixture *fixture)
{
    queue_cursor_build(&fixture->queue, &fixture->requests, ROOM, fixture->now_ms);
}

static struct queued_request *arrive(struct fixture *fixture, const char *target, bool sensitive)
{
    AUTO_FREE char *text = string_format(
        "{\"request\":{\"id\":%" PRId64 ",\"kind\":\"write\",\"target\":\"%s\",\"sensitive\":%s,"
        "\"step\":%d}}",
        ++fixture->last_id, target, sensitive ? "true" : "false", fixture->step);
    struct json_lines_line line = { json_parse_line(text, strlen(text)), text, strlen(text) };
    struct queued_request *entry = requests_add(&fixture->requests, &fixture->run, &line, false);
    json_release(&line.message);
    entry->joined_ms = fixture->now_ms;
    queue_cursor_arrive(&fixture->queue, entry, fixture->now_ms);
    paint(fixture);
    return entry;
}

static bool is_armed(struct fixture *fixture, int64_t key_ms)
{
    return !queue_cursor_armed_ms(&fixture->queue, key_ms, fixture->now_ms);
}

static void a_new_row_is_guarded_until_half_a_second_of_quiet(void **state)
{
    struct fixture *fixture = *state;
    arrive(fixture, "/a/1", false);
    fixture->now_ms += 499;
    assert_false(is_armed(fixture, 0));
    int64_t key_ms = fixture->now_ms;
    fixture->now_ms += 499;
    assert_false(is_armed(fixture, key_ms));
    fixture->now_ms += 1;
    assert_true(is_armed(fixture, key_ms));
    assert_true(is_armed(fixture, fixture->now_ms));
}

static void a_burst_forms_one_group_but_a_flood_cannot_keep_it_guarded(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 20; i++, fixture->now_ms += 100)
        arrive(fixture, "/a/file", false);
    assert_int_equal(fixture->queue.selection.count, 5);
    assert_int_equal(fixture->requests.first->late, 15);
    assert_true(is_armed(fixture, 0));
}

static void going_to_a_row_arms_it_but_losing_the_marks_does_not(void **state)
{
    struct fixture *fixture = *state;
    struct queued_request *first = arrive(fixture, "/a/1", false);
    arrive(fixture, "/b/1", false);
    fixture->now_ms += 1000;
    queue_cursor_mark(&fixture->queue);
    paint(fixture);
    queue_cursor_move(&fixture->queue, 1);
    paint(fixture);
    assert_true(is_armed(fixture, fixture->now_ms));
    requests_remove(&fixture->requests, first);
    paint(fixture);
    assert_int_equal(fixture->queue.selection.count, 1);
    assert_false(is_armed(fixture, 0));
}

static void a_steps_groups_lie_together_and_its_row_spares_the_sensitive(void **state)
{
    struct fixture *fixture = *state;
    struct queue_cursor *queue = &fixture->queue;
    fixture->step = 1;
    struct queued_request *secret = arrive(fixture, "/a/key", true);
    fixture->step = 2;
    struct queued_request *other = arrive(fixture, "/b/1", false);
    fixture->step = 1;
    arrive(fixture, "/c/1", false);
    queue_cursor_move(queue, -10);
    assert_ptr_equal(queue_cursor_row(queue)->entry, secret);
    assert_int_equal(queue->cursor, 1);

    arrive(fixture, "/d/1", false);
    assert_int_equal(queue->count, 5);
    assert_ptr_equal(queue->rows[4].entry, other);
    queue_cursor_move(queue, -1);
    paint(fixture);
    assert_int_equal(queue_cursor_row(queue)->type, ROW_STEP);
    assert_int_equal(queue->selection.count, 2);
    assert_int_equal(queue->selection_groups, 2);
    fixture->now_ms += 1000;
    assert_true(is_armed(fixture, 0));
    arrive(fixture, "/e/1", false);
    assert_false(is_armed(fixture, 0));
}

static void the_cursor_goes_on_to_the_next_group_when_a_steps_row_goes(void **state)
{
    struct fixture *fixture = *state;
    fixture->step = 1;
    struct queued_request *first = arrive(fixture, "/a/1", false);
    struct queued_request *next = arrive(fixture, "/b/1", false);
    fixture->step = 2;
    arrive(fixture, "/c/key", true);
    requests_remove(&fixture->requests, first);
    paint(fixture);
    assert_ptr_equal(queue_cursor_row(&fixture->queue)->entry, next);
}

static void act_at_random(struct fixture *fixture, unsigned *seed, bool *by_user)
{
    static const char *const targets[] = { "/a/1", "/a/2", "/b/1", "/c/1", "/d/1" };
    int action = rand_r(seed) % 12, pick = rand_r(seed);
    struct queued_request *entry = requests_next(&fixture->requests, NULL);
    for (int skip = pick % 7; entry && skip; skip--)
        entry = requests_next(&fixture->requests, entry);
    *by_user = action >= 7;
    fixture->step = pick % 3 ? pick % 5 / 3 + 1 : 0;
    if (action < 3)
        arrive(fixture, targets[pick % COUNT_OF(targets)], pick % 11 == 0);
    else if (action < 7 && entry)
        requests_remove(&fixture->requests, entry);
    else if (action == 7)
        queue_cursor_move(&fixture->queue, pick % 5 - 2);
    else if (action == 8)
        queue_cursor_mark(&fixture->queue);
    else if (action == 9 && pick % 4 == 0)
        queue_cursor_mark_all(&fixture->queue, &fixture->requests, fixture->now_ms);
    else if (action == 10)
        queue_cursor_fold(&fixture->queue, pick % 2 ? FOLD_OPEN : FOLD_CLOSED);
    else if (action == 11)
        queue_cursor_filter(&fixture->queue, &fixture->requests, pick % 4 ? "" : "/1");
    paint(fixture);
}

static bool holds(const struct selection *selection, int64_t serial)
{
    for (size_t i = 0; i < selection->count; i++)
        if (selection->serials[i] == serial)
            return true;
    return false;
}

static void nothing_joins_an_armed_selection_by_itself(void **state)
{
    struct fixture *fixture = *state;
    AUTO(selection_release) struct selection before = { 0 };
    unsigned seed = 1, guarded = 0;
    for (int step = 0; step < 20000; step++) {
        bool by_user;
        selection_copy(&before, &fixture->queue.selection);
        fixture->now_ms += rand_r(&seed) % 400;
        act_at_random(fixture, &seed, &by_user);
        bool armed = is_armed(fixture, 0);
        guarded += !armed;
        for (size_t i = 0; i < fixture->queue.selection.count; i++) {
            const struct queued_request *entry =
                requests_by_serial(&fixture->requests, fixture->queue.selection.serials[i]);
            assert_true(entry->shown && !entry->late);
            assert_true(!entry->group->sensitive || fixture->queue.selection.count == 1);
            assert_true(by_user || !armed || holds(&before, entry->serial));
        }
    }
    assert_in_range(guarded, 1000, 19000);
}

static bool is_paste(struct keyboard *keyboard, int64_t now_ms, const char *keys)
{
    struct key_burst burst = { 0 };
    for (; *keys; keys++)
        burst.keys[burst.count++] = *keys == '<'   ? PRESS_PASTE_START
                                    : *keys == '>' ? PRESS_PASTE_END
                                                   : *keys;
    keyboard_detect_paste(keyboard, now_ms, &burst);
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
        AUTO_FREE char *name = hub_link_name(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_new_row_is_guarded_until_half_a_second_of_quiet),
        FIXTURE_TEST(a_burst_forms_one_group_but_a_flood_cannot_keep_it_guarded),
        FIXTURE_TEST(going_to_a_row_arms_it_but_losing_the_marks_does_not),
        FIXTURE_TEST(a_steps_groups_lie_together_and_its_row_spares_the_sensitive),
        FIXTURE_TEST(the_cursor_goes_on_to_the_next_group_when_a_steps_row_goes),
        FIXTURE_TEST(nothing_joins_an_armed_selection_by_itself),
        cmocka_unit_test(pastes_are_told_from_keys),
        cmocka_unit_test(machines_are_named_after_their_commands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
