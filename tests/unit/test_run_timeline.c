/* The timeline's rows and cursor, while a hub's replies change them. */
#include "share/base/memory.h"
#include "tests/unit/unit.h"
#include "tui/dashboard/model/run_timeline.h"

static struct hub_link link_of_test;

static void put_step(struct run_timeline *timeline, int index, enum step_rank rank, int parts)
{
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_format(&line, "{\"entries\":[{\"index\":%d,\"step\":%d,\"rank\":%d,\"parts\":[",
                      index, index + 1, rank);
    for (int i = 0; i < parts; i++)
        buffer_add_format(&line, "%s{\"text\":\"part\"}", i ? "," : "");
    buffer_add_text(&line, "]}]}");
    AUTO_JSON struct json_object *reply = json_parse_line(line.data, line.length);
    assert_true(run_timeline_take(timeline, reply));
}

static int64_t at(const struct run_timeline *timeline)
{
    return run_timeline_step(timeline)->number;
}

static void the_cursor_follows_new_steps_until_it_is_moved(void **state)
{
    AUTO(run_timeline_release) struct run_timeline timeline = { .link = &link_of_test };
    for (int i = 0; i < 3; i++)
        put_step(&timeline, i, RANK_ROUTINE, 1);
    assert_int_equal(at(&timeline), 3);
    run_timeline_move(&timeline, -1);
    put_step(&timeline, 0, RANK_RISK, 3);
    put_step(&timeline, 3, RANK_NOTABLE, 2);
    assert_int_equal(at(&timeline), 2);
    run_timeline_move(&timeline, -1);
    assert_int_equal(at(&timeline), 1);
    run_timeline_move(&timeline, 1);
    assert_int_equal(at(&timeline), 2);
    run_timeline_move(&timeline, 1000);
    assert_int_equal(at(&timeline), 4);
    put_step(&timeline, 4, RANK_ROUTINE, 0);
    put_step(&timeline, 9, RANK_ROUTINE, 0);
    assert_int_equal(at(&timeline), 5);
}

static void notable_steps_come_worst_first(void **state)
{
    static const enum step_rank ranks[] = { RANK_NOTABLE, RANK_ROUTINE, RANK_ALARM, RANK_NOTABLE,
                                            RANK_RISK };
    static const int64_t order[] = { 3, 5, 1, 4, 3 };
    AUTO(run_timeline_release) struct run_timeline timeline = { .link = &link_of_test };
    assert_false(run_timeline_next_notable(&timeline, 1));
    for (int i = 0; i < (int)COUNT_OF(ranks); i++)
        put_step(&timeline, i, ranks[i], 1);
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        assert_true(run_timeline_next_notable(&timeline, 1));
        assert_int_equal(at(&timeline), order[i]);
    }
    run_timeline_next_notable(&timeline, -1);
    assert_int_equal(at(&timeline), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cursor_follows_new_steps_until_it_is_moved),
        cmocka_unit_test(notable_steps_come_worst_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
