#include "tui/hub/run_links.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/client/control_client.h"

enum { LIST_AGAIN_MS = 1000, MAX_BACKLOG = 4 << 20 };

struct run_link {
    struct hub *hub;
    int64_t run;
    struct json_lines stream;
    uv_poll_t poll;
    int events; /* the events being polled for */
    bool ended; /* it sent an `end` event, as opposed to just disconnecting */
    struct run_link *next;
};

static void on_list_due(uv_timer_t *timer);

static struct run_link *find_link(struct hub *hub, int64_t run)
{
    struct run_link *link = hub->run_links;
    while (link && link->run != run)
        link = link->next;
    return link;
}

static void free_link(uv_handle_t *handle)
{
    struct run_link *link = handle->data;
    close(link->stream.in_fd);
    json_lines_release(&link->stream);
    free(link);
}

static void close_link(struct run_link *link)
{
    struct hub *hub = link->hub;
    if (!link->ended) {
        AUTO_JSON struct json_object *event = hub_event("lost");
        json_set_int(event, "from", link->run);
        json_lines_send(&hub->client, event);
        uv_timer_start(&hub->list_again, on_list_due, LIST_AGAIN_MS, 0);
    }
    struct run_link **at = &hub->run_links;
    while (*at != link)
        at = &(*at)->next;
    *at = link->next;
    uv_close((uv_handle_t *)&link->poll, free_link);
}

static void pass_on(struct run_link *link, struct json_object *message)
{
    struct json_object *saved = json_get(message, "rules", json_type_array);
    if (saved && json_object_array_length(saved))
        run_links_reload(link->hub, link->run);
    if (!json_get_name(message, "event") && !json_get_int(message, "tag")) {
        /* A reply to the hub's own message. That to `watch` has the run's status, and becomes an
         * event; the others are dropped. */
        if (!json_get(message, "run", json_type_object))
            return;
        json_object_object_del(message, "ok");
        json_set_text(message, "event", "status");
    }
    link->ended |= text_equal(json_get_name(message, "event"), "end");
    json_set_int(message, "from", link->run);
    json_lines_send(&link->hub->client, message);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct run_link *link = poll->data;
    if (status == 0 && !(events & UV_READABLE))
        return;
    /* After an error libuv has stopped the poll, but the run's last messages are still unread. */
    if (status < 0)
        link->events = 0;
    bool open = json_lines_fill(&link->stream);
    for (struct json_lines_line line; json_lines_next(&link->stream, &line);) {
        if (line.message)
            pass_on(link, line.message);
        json_release(&line.message);
    }
    if (!open)
        close_link(link);
}

static int connect_run(struct hub *hub, int64_t run)
{
    struct error ignored;
    int socket = control_client_connect(run, &ignored);
    if (socket < 0)
        return socket;
    struct run_link *link = memory_new(sizeof *link);
    *link = (struct run_link){ .hub = hub, .run = run, .next = hub->run_links };
    link->stream.in_fd = link->stream.out_fd = socket;
    uv_poll_init(&hub->loop, &link->poll, socket);
    link->poll.data = link;
    hub->run_links = link;
    AUTO_JSON struct json_object *watch = control_client_message("watch");
    json_lines_send(&link->stream, watch);
    return 0;
}

static void connect_all(struct hub *hub)
{
    AUTO_FREE int64_t *runs = NULL;
    size_t count = control_client_list(&runs);
    bool again = hub->list_fd < 0;
    for (size_t i = 0; i < count; i++) {
        int result = find_link(hub, runs[i]) ? 0 : connect_run(hub, runs[i]);
        again |= result < 0 && result != -ENOENT;
    }
    if (again)
        uv_timer_start(&hub->list_again, on_list_due, LIST_AGAIN_MS, 0);
}

static void on_list_due(uv_timer_t *timer)
{
    connect_all(timer->data);
}

static void on_list_changed(uv_poll_t *poll, int status, int events)
{
    struct hub *hub = poll->data;
    char ignored[4096];
    while (read(hub->list_fd, ignored, sizeof ignored) > 0)
        continue;
    connect_all(hub);
}

void run_links_start(struct hub *hub)
{
    struct error ignored;
    uv_timer_init(&hub->loop, &hub->list_again);
    hub->list_again.data = hub->list_changed.data = hub;
    hub->list_fd = control_client_watch_list(&ignored);
    if (hub->list_fd >= 0) {
        uv_poll_init(&hub->loop, &hub->list_changed, hub->list_fd);
        uv_poll_start(&hub->list_changed, UV_READABLE, on_list_changed);
    }
    connect_all(hub);
}

int run_links_forward(struct hub *hub, struct json_object *message, struct error *error)
{
    struct run_link *link = find_link(hub, json_get_int(message, "to"));
    if (!link)
        return error_message(error, ENOENT, "the run has ended");
    if (link->stream.out.length > MAX_BACKLOG)
        return error_message(error, EBUSY, "the run's supervisor does not respond");
    if (text_equal(json_get_name(message, "op"), "attach"))
        return error_message(error, EINVAL, "a hub carries no terminal");
    json_set_int(message, "v", CONTROL_VERSION);
    json_set_text(message, "who", hub->who);
    if (!link->stream.out.length)
        control_client_pass_port(link->stream.out_fd, message);
    json_lines_send(&link->stream, message);
    return 0;
}

void run_links_reload(struct hub *hub, int64_t except)
{
    AUTO_JSON struct json_object *reload = control_client_message("reload");
    /* A run that has only just started, or has dropped the hub, must hear of it too. */
    connect_all(hub);
    for (struct run_link *link = hub->run_links; link; link = link->next)
        if (link->run != except)
            json_lines_send(&link->stream, reload);
}

void run_links_flush_all(struct hub *hub)
{
    for (struct run_link *link = hub->run_links; link; link = link->next) {
        if (!json_lines_flush(&link->stream))
            buffer_release(&link->stream.out);
        int events =
            (hub->congested ? 0 : UV_READABLE) | (link->stream.out.length ? UV_WRITABLE : 0);
        if (events != link->events)
            uv_poll_start(&link->poll, events, on_ready);
        link->events = events;
    }
}
