#include "tui/terminal/queue_watch.h"

#include "share/base/text.h"
#include "tui/client/control_client.h"

void lookout_connect(struct lookout *lookout, int64_t run)
{
    if (lookout->socket >= 0)
        return;
    struct error ignored;
    lookout->socket = control_client_connect(run, &ignored);
    AUTO_JSON struct json_object *watch = control_client_message("watch");
    if (lookout->socket < 0 || control_client_send(lookout->socket, watch, &ignored) < 0)
        lookout_close(lookout);
}

static void take_message(struct lookout *lookout, struct json_object *message)
{

    const char *event = json_get_name(message, "event");
    struct json_object *run = json_get(message, "run", json_type_object);
    if (run)
        lookout->dashboards = json_get_int(run, "dashboards");
    if (text_equal(event, "request")) {
        int64_t id = json_get_int(json_get(message, "request", json_type_object), "id");
        hash_table_put(&lookout->waiting, &id, sizeof id, lookout);
        lookout->arrived = true;
    } else if (text_equal(event, "gone")) {
        /* A request can go before its own event is sent. */
        int64_t id = json_get_int(message, "id");
        if (hash_table_remove(&lookout->waiting, &id, sizeof id) && !lookout->waiting.count)
            lookout->emptied = true;
    }
}

void lookout_read(struct lookout *lookout)
{
    if (lookout->socket < 0)
        return;
    struct json_lines *stream = &lookout->stream;
    stream->in_fd = lookout->socket;
    stream->flags = JSON_LINES_SOCKET | JSON_LINES_UNLIMITED;
    ssize_t size;
    while ((size = json_lines_read(stream)) > 0) {
        for (struct json_lines_line line; json_lines_next(stream, &line);) {
            take_message(lookout, line.message);
            json_release(&line.message);
        }
    }
    if (size != -EAGAIN)
        lookout_close(lookout);
}

void lookout_close(struct lookout *lookout)
{
    fd_close(&lookout->socket);
    json_lines_release(&lookout->stream);
    hash_table_release(&lookout->waiting, NULL);
    *lookout = (struct lookout){ .socket = -1 };
}
