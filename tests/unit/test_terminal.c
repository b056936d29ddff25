#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/vt/viewer_protocol.h"
#include "supervisor/helpers/screen/viewer_backlog.h"
#include "tests/unit/unit.h"
#include "tui/terminal/keys.h"
#include "tui/terminal/queue_watch.h"

#include <sys/socket.h>

/* A run's display with one viewer. */
struct bench {
    struct escape_scanner scanner;
    struct screen_state display;
    struct viewer_backlog feed;
    struct buffer result;
    int64_t now_ms;
};

static int set_up(void **state)
{
    struct bench *bench = *state = memory_new(sizeof *bench);
    screen_state_init(&bench->display, 4, 10);
    bench->feed.shown = true;
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    escape_scanner_release(&bench->scanner);
    screen_state_release(&bench->display);
    viewer_backlog_release(&bench->feed);
    buffer_release(&bench->result);
    free(bench);
    return 0;
}

static void take(const struct token *token, void *data)
{
    struct bench *bench = data;
    screen_state_take(&bench->display, token);
    viewer_backlog_take(&bench->feed, &bench->display, token, bench->now_ms);
}

static void print(struct bench *bench, const char *text)
{
    escape_scanner_feed(&bench->scanner, text, strlen(text), take, bench);
}

/* The output that the viewer has been sent since the last call. */
static const char *sent(struct bench *bench)
{
    size_t offset = 0;
    buffer_release(&bench->result);
    viewer_backlog_flush(&bench->feed, &bench->display);
    for (struct frame frame; frame_next(&bench->feed.frames, &offset, &frame);)
        if (frame.type != FRAME_TITLE)
            buffer_add(&bench->result, frame.bytes, frame.size);
    buffer_release(&bench->feed.frames);
    return buffer_text(&bench->result);
}

static const char *lines(struct bench *bench)
{
    AUTO_JSON struct json_object *reply = json_object_new_object();
    screen_state_describe(&bench->display, reply);
    buffer_release(&bench->result);
    buffer_add_text(&bench->result,
                    json_object_to_json_string_ext(json_get(reply, "lines", json_type_array), 0));
    for (char *quote; (quote = strchr(bench->result.data, '"'));)
        *quote = '\'';
    return bench->result.data;
}

static void output_is_sent_only_in_whole_sequences(void **state)
{
    struct bench *bench = *state;
    const char *steps[][2] = {
        { "a\033[3", "a" },
        { "1m\xe6\xbc", "\033[31m" },
        { "\xa2\033]0;x", "漢" },
        { "\033", "" },
        { "\\\xff", "\033]0;x\033\\\xff" },
        { "\033P\a", "" },
        { "\033[m", "\033P\a\033[m" },
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        print(bench, steps[i][0]);
        assert_string_equal(sent(bench), steps[i][1]);
    }
}

static void an_endless_string_is_passed_on_as_open(void **state)
{
    struct bench *bench = *state;
    AUTO_FREE char *text = string_format("\033]1337;File=:%*s", 1 << 20, "");
    print(bench, text);
    assert_true(bench->feed.open);
    assert_string_equal(sent(bench), text);
    print(bench, "end\aok");
    assert_false(bench->feed.open);
    assert_string_equal(lines(bench), "[[{'text':'ok'}],[],[],[]]");
}

static void the_screen_is_described_in_spans(void **state)
{
    print(*state, "a\033[1;31m漢\033[0;48:2::255:0:0me\xcc\x81\033[m\r\nx\033[3b\033[4;1H\033(0q");
    assert_string_equal(lines(*state), "[[{'text':'a'},{'text':'漢','fg':1,'bold':true},"
                                       "{'text':'e\xcc\x81','bg':196}],[{'text':'xxxx'}],[],"
                                       "[{'text':'─'}]]");
}

static void a_main_screen_gets_its_modes_back_and_then_what_it_missed(void **state)
{
    struct bench *bench = *state;
    print(bench, "\033[?2004;1004h\033[?25l\033[>5u\033[>4;2m\033=\033[2m");
    sent(bench);
    viewer_backlog_hide(&bench->feed, &bench->display);
    assert_string_equal(sent(bench),
                        "\033[?25h\033[?1004l\033[?2004l\033>\033[>4;0m\033[<1u\033[m");
    print(bench, "one\033[6n\033]11;?\a\r\ntwo");
    assert_string_equal(sent(bench), "");
    assert_string_equal(buffer_text(&bench->display.emulator->answers), "\033[1;4R");
    viewer_backlog_show(&bench->feed, &bench->display);
    assert_string_equal(sent(bench), "\033[>5u\033[?25l\033[?1004h\033[?2004h\033=\033[>4;2m"
                                     "\033[0;2mone\r\ntwo");
}

static void a_program_that_tidied_up_has_nothing_added(void **state)
{
    struct bench *bench = *state;
    print(bench, "\033[?1049h\033[>1u\033[?1000h\033[1m\033[m\033[?1000l\033[<u\033[?1049l");
    sent(bench);
    viewer_backlog_hide(&bench->feed, &bench->display);
    assert_string_equal(sent(bench), "");
}

static void a_viewer_that_missed_too_much_gets_a_repaint(void **state)
{
    struct bench *bench = *state;
    AUTO_FREE char *text = string_format("\033_%*s\033\\", 500000, "");
    viewer_backlog_hide(&bench->feed, &bench->display);
    for (int i = 0; i < 10; i++)
        print(bench, text);
    print(bench, "last");
    assert_int_equal(bench->feed.output.length, 0);
    viewer_backlog_show(&bench->feed, &bench->display);
    assert_string_equal(sent(bench), "\r\033[Klast\r\n\033[K\r\n\033[K\r\n\033[K\033[1;5H");
}

static void a_resize_keeps_both_screens(void **state)
{
    struct bench *bench = *state;
    print(bench, "1\r\n2\r\n3\r\n4567890\033[?1049h\033[Htop");
    screen_state_resize(&bench->display, 2, 5);
    assert_string_equal(lines(bench), "[[{'text':'top'}],[]]");
    print(bench, "\033[?1049l");
    assert_string_equal(lines(bench), "[[{'text':'3'}],[{'text':'45678'}]]");
}

static void lines_that_scroll_away_unseen_leave_the_same_screen(void **state)
{
    const char *pieces[] = { "\r\n", "\r\n",     "\r\n",       "\n",     "abc",
                             "漢\t", "\033[31m", "\033[44;1m", "\033[m", "\033[K" };
    const char *starts[] = { "", "old\033[H", "\033[2;3r", "\033[4;4H" };
    unsigned seed = 1;
    for (size_t round = 0; round < 100; round++) {
        void *watched, *unwatched;
        set_up(&watched);
        set_up(&unwatched);
        for (size_t i = 0; i < round; i++) {
            const char *piece =
                i ? pieces[rand_r(&seed) % COUNT_OF(pieces)] : starts[round % COUNT_OF(starts)];
            print(unwatched, piece);
            print(watched, piece);
            lines(watched);
        }
        assert_string_equal(lines(unwatched), lines(watched));
        tear_down(&watched);
        tear_down(&unwatched);
    }
}

static void what_crashes_libvterm_is_kept_from_it(void **state)
{
    struct bench *bench = *state;
    const char *pieces[][3] = {
        { "\033[", "1;", "m" },         { "\033[", "9", "b\033[99999999999@" },
        { "e", "\xcc\x81", "\033[9b" }, { "x", "\xe3\x80\xaa", "" },
        { "\r", "\xc2\x85", "\033[K" }, { "\033#6\033[?69h\033[9;2s", "漢", "\033[9;2r\033[L" },
    };
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        AUTO_BUFFER struct buffer text = { 0 };
        buffer_add_text(&text, pieces[i][0]);
        for (int n = 0; n < 2000; n++)
            buffer_add_text(&text, pieces[i][1]);
        buffer_add_text(&text, pieces[i][2]);
        print(bench, text.data);
    }
    print(bench, "\033calive");
    assert_string_equal(lines(bench), "[[{'text':'alive'}],[],[],[]]");
}

static void the_last_frames_need_no_reader(void **state)
{
    int pair[2];
    AUTO_BUFFER struct buffer out = { 0 };
    AUTO_BUFFER struct buffer in = { 0 };
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    for (int i = 0; i < 200000; i++)
        buffer_add_format(&out, "%d ", i);
    AUTO_FREE char *whole = string_copy(out.data);
    frame_prepare(pair[0]);
    frame_send_last(pair[0], &out);
    close(pair[0]);
    while (frame_receive(pair[1], &in) == 0)
        continue;
    close(pair[1]);
    assert_string_equal(in.data, whole);
}

static void hotkeys_are_known_in_every_encoding(void **state)
{
    const struct {
        const char *typed;
        enum hotkey hotkey;
        const char *passed;
    } cases[] = {
        { "ab\035cd", HOTKEY_DASHBOARD, "ab" },
        { "\033[93;5u", HOTKEY_DASHBOARD, "" },
        { "\033[93::93;133:1u", HOTKEY_DASHBOARD, "" },
        { "\033[27;5;93~a\033[1;1R", HOTKEY_DASHBOARD, "\033[1;1R" },
        { "\033[93;5:3u", HOTKEY_NONE, "" },
        { "\033[93;3u", HOTKEY_NONE, "\033[93;3u" },
        { "\036", HOTKEY_DETACH, "" },
        { "\033[54:94;6u", HOTKEY_DETACH, "" },
        { "\033[200~\035\033[201~", HOTKEY_NONE, "\033[200~\035\033[201~" },
        { "\033]", HOTKEY_NONE, "\033]" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct keys keys = { 0 };
        for (const char *at = cases[i].typed; *at; at++)
            keys_feed(&keys, at, 1);
        keys_flush(&keys);
        assert_int_equal(keys.hotkey, cases[i].hotkey);
        assert_string_equal(buffer_text(&keys.input), cases[i].passed);
        keys_release(&keys);
    }
}

static void the_clipboard_is_set_only_just_after_a_key(void **state)
{
    struct bench *bench = *state;
    const char *copy = "\033]52;c;aGk=\a";
    print(bench, copy);
    assert_string_equal(sent(bench), "");
    viewer_backlog_note_key(&bench->feed, bench->now_ms);
    bench->now_ms += 999;
    print(bench, "a\033]52;c;?\a\033]52;c;aGk=?\033\\\033]5522;type=read\033\\b");
    assert_string_equal(sent(bench), "ab");
    print(bench, copy);
    assert_string_equal(sent(bench), copy);
    print(bench, "\033Ptmux;\033\033]52;c;aGk=\a\033\\");
    assert_string_equal(sent(bench), "\033Ptmux;\033\033]52;c;aGk=\a\033\\");
    bench->now_ms++;
    print(bench, copy);
    assert_string_equal(sent(bench), "");

    viewer_backlog_note_key(&bench->feed, bench->now_ms);
    viewer_backlog_hide(&bench->feed, &bench->display);
    print(bench, copy);
    viewer_backlog_show(&bench->feed, &bench->display);
    assert_string_equal(sent(bench), "");
}

static void odd_forms_of_a_clipboard_sequence_are_spoiled(void **state)
{
    struct bench *bench = *state;
    const char *steps[][2] = {
        { "\033]052;c;?\a", "\033]0520;c;?\a" },
        { "\033\235]52;c;?\a", "\033\235]520;c;?\a" },
        { "\033]65588;c;?\a", "\033]655880;c;?\a" },
        { "\033\n]5\r2c;?\a", "\033\n]5\r20c;?\a" },
        { "\033\033]52;c;\a]52;c;?\a", "\033]520;c;?\a" },
        { "\302\23552;c;?\a", "\302\23552\030;c;?\a" },
        { "\033]2;\23552;c;?\a", "\033]2;\23552\030;c;?\a" },
        { "\033]1337;Copy=:aGk=\a", "\033]1337;Cop0y=:aGk=\a" },
        { "\033P\033]5\033\\", "\033P\033]5\033\\\033\\\033P\030\033\\" },
        { "“a” 52 ]52; \033]8;;x\033\\\033]1337;File=\a",
          "“a” 52 ]52; \033]8;;x\033\\\033]1337;File=\a" },
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        print(bench, steps[i][0]);
        assert_string_equal(sent(bench), steps[i][1]);
    }

    print(bench, "\033]52;c;");
    for (int i = 0; i < 40000; i++)
        print(bench, "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA");
    print(bench, "\aafter");
    assert_string_equal(sent(bench), "after");

    /* The query between the two halves is not replayed. */
    viewer_backlog_hide(&bench->feed, &bench->display);
    print(bench, "\033\033[6n]52;c;?\a");
    viewer_backlog_show(&bench->feed, &bench->display);
    assert_string_equal(sent(bench), "\033]520;c;?\a");
}

static void no_reply_counts_as_a_key(void **state)
{
    const char *replies[] = { "\033[3;1R", "\2333;1R", "\302\2333;1R",  "\033/Z",
                              "\033[?1u",  "\033[I",   "\033[<35;1;1M", "\033]l title\033\\" };
    const char *presses[] = { "y", "\r", "é", "\033[A", "\033w", "\033[99;5u", "\033[<0;1;1m" };
    struct keys keys = { 0 };
    for (size_t i = 0; i < COUNT_OF(replies); i++)
        keys_feed(&keys, replies[i], strlen(replies[i]));
    assert_false(keys.pressed);
    for (size_t i = 0; i < COUNT_OF(presses); i++) {
        keys.pressed = false;
        keys_feed(&keys, presses[i], strlen(presses[i]));
        assert_true(keys.pressed);
    }
    keys_release(&keys);
}

static void reports_are_not_typing(void **state)
{
    struct keys keys = { 0 };
    const char *reports = "\033[I\033[<35;1;1M\033[3;1R\033[?1u\033]11;rgb:aaaa/dddd/0000\a";
    keys_feed(&keys, reports, strlen(reports));
    assert_false(keys.typed);
    keys_feed(&keys, "a", 1);
    assert_true(keys.typed && keys.mid_line);
    keys_feed(&keys, "\r", 1);
    assert_false(keys.mid_line);
    keys_release(&keys);
}

static void only_requests_that_were_told_of_are_counted_down(void **state)
{
    const char *events = "{\"event\":\"request\",\"request\":{\"id\":1}}\n"
                         "{\"event\":\"gone\",\"id\":2}\n";
    const char *last = "{\"event\":\"gone\",\"id\":1}\n";
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    struct queue_watch watch = { .socket = pair[0] };
    assert_int_equal(write(pair[1], events, strlen(events)), strlen(events));
    queue_watch_read(&watch);
    assert_false(watch.emptied);
    assert_int_equal(write(pair[1], last, strlen(last)), strlen(last));
    queue_watch_read(&watch);
    assert_true(watch.emptied);
    queue_watch_close(&watch);
    close(pair[1]);
}

#define ON_BENCH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BENCH(output_is_sent_only_in_whole_sequences),
        ON_BENCH(an_endless_string_is_passed_on_as_open),
        ON_BENCH(the_screen_is_described_in_spans),
        ON_BENCH(a_main_screen_gets_its_modes_back_and_then_what_it_missed),
        ON_BENCH(a_program_that_tidied_up_has_nothing_added),
        ON_BENCH(a_viewer_that_missed_too_much_gets_a_repaint),
        ON_BENCH(a_resize_keeps_both_screens),
        ON_BENCH(what_crashes_libvterm_is_kept_from_it),
        cmocka_unit_test(lines_that_scroll_away_unseen_leave_the_same_screen),
        cmocka_unit_test(the_last_frames_need_no_reader),
        cmocka_unit_test(hotkeys_are_known_in_every_encoding),
        ON_BENCH(the_clipboard_is_set_only_just_after_a_key),
        ON_BENCH(odd_forms_of_a_clipboard_sequence_are_spoiled),
        cmocka_unit_test(no_reply_counts_as_a_key),
        cmocka_unit_test(reports_are_not_typing),
        cmocka_unit_test(only_requests_that_were_told_of_are_counted_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
