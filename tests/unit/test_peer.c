#include "tests/unit/unit.h"

#include "share/base/memory.h"
#include "supervisor/control/control_peer.h"

#include <string.h>
#include <sys/socket.h>

/* The test stands in for the server. */
struct control {
    uv_loop_t loop;
    struct peer *peer;
    int client;
    int served;
    bool closed;
    int handed;
};

static int serve(struct peer *peer, struct error *error)
{
    peer->control->served++;
    if (json_get_bool(peer->message, "attach"))
        peer_hand_over(peer);
    return json_get_bool(peer->message, "later") ? PEER_LATER : 0;
}

static struct json_object *fetch(struct peer *peer, int64_t id)
{
    AUTO_FREE char *large = string_format("%50000s", "");
    struct json_object *event = json_object_new_object();
    json_set_text(event, "event", large);
    return event;
}

static void on_closed(struct peer *peer, int socket)
{
    peer->control->closed = true;
    peer->control->handed = socket;
}

static int set_up(void **state)
{
    static const struct peer_handlers handlers = { serve, fetch, on_closed };
    struct control *control = *state = memory_new(sizeof *control);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    uv_loop_init(&control->loop);
    control->client = ends[0];
    control->handed = -1;
    control->peer = peer_open(&control->loop, ends[1], &handlers);
    control->peer->control = control;
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE struct control *control = *state;
    if (!control->closed)
        peer_close(control->peer);
    fd_close(&control->client);
    fd_close(&control->handed);
    uv_run(&control->loop, UV_RUN_DEFAULT);
    return uv_loop_close(&control->loop);
}

static void run_loop(struct control *control)
{
    for (int i = 0; i < 4; i++)
        uv_run(&control->loop, UV_RUN_NOWAIT);
}

static void send_text(struct control *control, const char *text)
{
    assert_int_equal(send(control->client, text, strlen(text), 0), strlen(text));
    run_loop(control);
}

static void receive_text(struct control *control, const char *expected)
{
    char text[4096] = "";
    run_loop(control);
    recv(control->client, text, sizeof text - 1, 0);
    assert_string_equal(text, expected);
}

static void replies_keep_the_order_and_the_tags(void **state)
{
    struct control *control = *state;
    send_text(control, "{\"later\":true,\"tag\":1}\n{\"ta");
    send_text(control, "g\":\"two\"}\r\n");
    receive_text(control, "");
    peer_finish(control->peer, 0, NULL);
    receive_text(control, "{\"ok\":true,\"tag\":1}\n{\"ok\":true,\"tag\":\"two\"}\n");
}

static void what_was_sent_before_leaving_is_served(void **state)
{
    struct control *control = *state;
    send_text(control, "{\"later\":true}\n{}\n{}\n");
    fd_close(&control->client);
    run_loop(control);
    peer_finish(control->peer, 0, NULL);
    run_loop(control);
    assert_int_equal(control->served, 3);
    assert_true(control->closed);
}

static void a_peer_that_does_not_read_is_dropped(void **state)
{
    struct control *control = *state;
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_format(&line, "%9999s\n", "{}");
    send_text(control, "{\"later\":true}\n");
    for (int sent = 0; !control->closed; sent++) {
        assert_true(sent < 500);
        peer_send_event(control->peer, &line);
        run_loop(control);
    }
    peer_finish(control->peer, 0, NULL);
}

static void a_burst_of_offers_does_not_overrun_a_reader(void **state)
{
    struct control *control = *state;
    for (int id = 0; id < 60; id++)
        peer_offer(control->peer, id);
    for (int lines = 0; lines < 60;) {
        char bytes[65536];
        run_loop(control);
        ssize_t got = recv(control->client, bytes, sizeof bytes, 0);
        assert_true(got > 0);
        while (got--)
            lines += bytes[got] == '\n';
    }
    assert_false(control->closed);
}

static void the_connection_is_handed_over_after_the_reply(void **state)
{
    struct control *control = *state;
    send_text(control, "{\"attach\":true}\n");
    assert_int_equal(write(control->handed, "raw", 3), 3);
    receive_text(control, "{\"ok\":true}\nraw");
}

#define WITH_PEER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_PEER(replies_keep_the_order_and_the_tags),
        WITH_PEER(what_was_sent_before_leaving_is_served),
        WITH_PEER(a_peer_that_does_not_read_is_dropped),
        WITH_PEER(a_burst_of_offers_does_not_overrun_a_reader),
        WITH_PEER(the_connection_is_handed_over_after_the_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
