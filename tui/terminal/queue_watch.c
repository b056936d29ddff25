#include "tui/terminal/queue_watch.h"

#include "share/base/text.h"
#include "tui/client/control_client.h"

void queue_watch_connect(struct queue_watch *watch, int64_t run)
{
    if (watch->socket >= 0)
        return;
    struct error ignored;
    watch->socket = control_client_connect(run, &ignored);
    AUTO_JSON struct json_object *message = control_client_message("watch");
    if (watch->socket < 0 || control_client_send(watch->socket, message, &ignored) < 0)
        queue_watch_close(watch);
}

static void take_message(struct queue_watch *watch, struct json_object *message)
{

    const char *event = json_get_name(message, "event");
    struct json_object *run = json_get(message, "run", json_type_object);
    if (run)
        watch->dashboards = json_get_int(run, "dashboards");
    if (text_equal(event, "request")) {
        int64_t id = json_get_int(json_get(message, "request", json_type_object), "id");
        hash_table_put(&watch->waiting, &id, sizeof id, watch);
        watch->arrived = true;
    } else if (text_equal(event, "gone")) {
        /* A request can go before its own event is sent. */
        int64_t id = json_get_int(message, "id");
        if (hash_table_remove(&watch->waiting, &id, sizeof id) && !watch->waiting.count)
            watch->emptied = true;
    }
}

void queue_watch_read(struct queue_watch *watch)
{
    if (watch->socket < 0)
        return;
    struct json_lines *stream = &watch->stream;
    stream->in_fd = watch->socket;
    stream->flags = JSON_LINES_SOCKET | JSON_LINES_UNLIMITED;
    ssize_t size;
    while ((size = json_lines_read(stream)) > 0) {
        for (struct json_lines_line line; json_lines_next(stream, &line);) {
            take_message(watch, line.message);
            json_release(&line.message);
        }
    }
    if (size != -EAGAIN)
        queue_watch_close(watch);
}

void queue_watch_close(struct queue_watch *watch)
{
    fd_close(&watch->socket);
    json_lines_release(&watch->stream);
    hash_table_release(&watch->waiting, NULL);
    *watch = (struct queue_watch){ .socket = -1 };
}
