#include "tui/terminal/queue_watch.h"

#include "share/base/text.h"
#include "tui/client/control_client.h"

#include <sys/socket.h>

enum { READ_SIZE = 16 << 10 };

void lookout_connect(struct lookout *lookout, int64_t run)
{
    if (lookout->socket >= 0)
        return;
    struct error ignored;
    lookout->socket = control_connect(run, &ignored);
    AUTO_JSON struct json_object *watch = control_message("watch");
    if (lookout->socket < 0 || control_send(lookout->socket, watch, &ignored) < 0)
        lookout_close(lookout);
}

static void take_line(struct lookout *lookout, const char *line, size_t size)
{
    AUTO_JSON struct json_object *message = json_parse_line(line, size);
    if (!message)
        return;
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
    struct buffer *received = &lookout->received;
    while (lookout->socket >= 0) {
        char bytes[READ_SIZE];
        ssize_t size = recv(lookout->socket, bytes, sizeof bytes, MSG_DONTWAIT);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (size <= 0) {
            lookout_close(lookout);
            return;
        }
        buffer_add(received, bytes, size);
        for (const char *end; (end = memchr(received->data, '\n', received->length));) {
            take_line(lookout, received->data, end - received->data);
            buffer_drop(received, end + 1 - received->data);
        }
    }
}

void lookout_close(struct lookout *lookout)
{
    fd_close(&lookout->socket);
    buffer_release(&lookout->received);
    hash_table_release(&lookout->waiting, NULL);
    *lookout = (struct lookout){ .socket = -1 };
}
