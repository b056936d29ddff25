#include "tui/hub/run_links.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/client/control_client.h"

enum { LIST_AGAIN_MS = 1000, MAX_BACKLOG = 4 << 20 };

struct feed {
    struct hub *hub;
    int64_t run;
    struct json_lines wire;
    uv_poll_t poll;
    int events; /* that poll waits for */
    bool ended; /* it has said so, and was not merely cut off */
    struct feed *next;
};

static void on_list_due(uv_timer_t *timer);

static struct feed *find_feed(struct hub *hub, int64_t run)
{
    struct feed *feed = hub->feeds;
    while (feed && feed->run != run)
        feed = feed->next;
    return feed;
}

static void free_feed(uv_handle_t *handle)
{
    struct feed *feed = handle->data;
    close(feed->wire.in_fd);
    json_lines_release(&feed->wire);
    free(feed);
}

static void close_feed(struct feed *feed)
{
    struct hub *hub = feed->hub;
    if (!feed->ended) {
        AUTO_JSON struct json_object *event = hub_event("lost");
        json_set_int(event, "from", feed->run);
        json_lines_send(&hub->client, event);
        uv_timer_start(&hub->list_again, on_list_due, LIST_AGAIN_MS, 0);
    }
    struct feed **at = &hub->feeds;
    while (*at != feed)
        at = &(*at)->next;
    *at = feed->next;
    uv_close((uv_handle_t *)&feed->poll, free_feed);
}

static void pass_on(struct feed *feed, struct json_object *message)
{
    struct json_object *saved = json_get(message, "rules", json_type_array);
    if (saved && json_object_array_length(saved))
        feed_reload(feed->hub, feed->run);
    if (!json_get_name(message, "event") && !json_get_int(message, "tag")) {
        /* A reply to the hub itself: only that to `watch` is news. */
        if (!json_get(message, "run", json_type_object))
            return;
        json_object_object_del(message, "ok");
        json_set_text(message, "event", "status");
    }
    feed->ended |= text_equal(json_get_name(message, "event"), "end");
    json_set_int(message, "from", feed->run);
    json_lines_send(&feed->hub->client, message);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct feed *feed = poll->data;
    if (status == 0 && !(events & UV_READABLE))
        return;
    /* After an error libuv has stopped the poll, but the run's last words are still to be read. */
    if (status < 0)
        feed->events = 0;
    bool open = json_lines_fill(&feed->wire);
    for (struct json_lines_line line; json_lines_next(&feed->wire, &line);) {
        if (line.message)
            pass_on(feed, line.message);
        json_release(&line.message);
    }
    if (!open)
        close_feed(feed);
}

static int join(struct hub *hub, int64_t run)
{
    struct error ignored;
    int socket = control_connect(run, &ignored);
    if (socket < 0)
        return socket;
    struct feed *feed = memory_new(sizeof *feed);
    *feed = (struct feed){ .hub = hub, .run = run, .next = hub->feeds };
    feed->wire.in_fd = feed->wire.out_fd = socket;
    uv_poll_init(&hub->loop, &feed->poll, socket);
    feed->poll.data = feed;
    hub->feeds = feed;
    AUTO_JSON struct json_object *watch = control_message("watch");
    json_lines_send(&feed->wire, watch);
    return 0;
}

static void join_all(struct hub *hub)
{
    AUTO_FREE int64_t *runs = NULL;
    size_t count = control_list(&runs);
    bool again = hub->list_fd < 0;
    for (size_t i = 0; i < count; i++) {
        int result = find_feed(hub, runs[i]) ? 0 : join(hub, runs[i]);
        again |= result < 0 && result != -ENOENT;
    }
    if (again)
        uv_timer_start(&hub->list_again, on_list_due, LIST_AGAIN_MS, 0);
}

static void on_list_due(uv_timer_t *timer)
{
    join_all(timer->data);
}

static void on_list_changed(uv_poll_t *poll, int status, int events)
{
    struct hub *hub = poll->data;
    char ignored[4096];
    while (read(hub->list_fd, ignored, sizeof ignored) > 0)
        continue;
    join_all(hub);
}

void feed_start(struct hub *hub)
{
    struct error ignored;
    uv_timer_init(&hub->loop, &hub->list_again);
    hub->list_again.data = hub->list_changed.data = hub;
    hub->list_fd = control_watch_list(&ignored);
    if (hub->list_fd >= 0) {
        uv_poll_init(&hub->loop, &hub->list_changed, hub->list_fd);
        uv_poll_start(&hub->list_changed, UV_READABLE, on_list_changed);
    }
    join_all(hub);
}

int feed_forward(struct hub *hub, struct json_object *message, struct error *error)
{
    struct feed *feed = find_feed(hub, json_get_int(message, "to"));
    if (!feed)
        return error_message(error, ENOENT, "the run has ended");
    if (feed->wire.out.length > MAX_BACKLOG)
        return error_message(error, EBUSY, "the run's supervisor does not respond");
    if (text_equal(json_get_name(message, "op"), "attach"))
        return error_message(error, EINVAL, "a hub carries no terminal");
    json_set_int(message, "v", CONTROL_VERSION);
    json_set_text(message, "who", hub->who);
    json_lines_send(&feed->wire, message);
    return 0;
}

void feed_reload(struct hub *hub, int64_t except)
{
    AUTO_JSON struct json_object *reload = control_message("reload");
    /* A run that has only just started, or has dropped the hub, must hear of it too. */
    join_all(hub);
    for (struct feed *feed = hub->feeds; feed; feed = feed->next)
        if (feed->run != except)
            json_lines_send(&feed->wire, reload);
}

void feed_flush_all(struct hub *hub)
{
    for (struct feed *feed = hub->feeds; feed; feed = feed->next) {
        if (!json_lines_flush(&feed->wire))
            buffer_release(&feed->wire.out);
        int events = (hub->congested ? 0 : UV_READABLE) | (feed->wire.out.length ? UV_WRITABLE : 0);
        if (events != feed->events)
            uv_poll_start(&feed->poll, events, on_ready);
        feed->events = events;
    }
}
