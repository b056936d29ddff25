/* Whatever bytes a client sends, each line gets exactly one well-formed reply. */
#include "share/base/io.h"
#include "share/base/text.h"
#include "supervisor/control/control_peer.h"

#include <assert.h>
#include <sys/socket.h>

enum { MAX_INPUT_BYTES = 32768 };

/* Reads a field of each type that the operations take, and sends it back. */
static int serve(struct peer *peer, struct error *error)
{
    AUTO_FREE char *pattern = json_get_text(peer->message, "pattern");
    AUTO_STRINGS struct string_list lines = { 0 };
    json_get_strings(peer->message, "lines", &lines);
    json_set_strings(peer->reply, "lines", &lines);
    json_set_text(peer->reply, "pattern", pattern);
    json_set_int(peer->reply, "serial", json_get_int(peer->message, "serial"));
    const char *op = json_get_name(peer->message, "op");
    return text_equal(op, "answer") ? 0
                                    : error_message(error, EINVAL, "unknown op %.40s", op ?: "");
}

static void on_closed(struct peer *peer, int socket)
{
    assert(socket < 0);
}

static size_t check_replies(char *rest)
{
    size_t count = 0;
    for (const char *line; (line = strsep(&rest, "\n")) && rest; count++) {
        AUTO_JSON struct json_object *reply = json_parse_line(line, strlen(line));
        assert(json_get(reply, "ok", json_type_boolean));
        assert(json_get_bool(reply, "ok") || json_get_name(reply, "error"));
        while (*line) {
            uint32_t character;
            size_t length = text_decode(line, strnlen(line, 4), &character);
            assert(length && character >= ' ');
            line += length;
        }
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct peer_handlers handlers = { serve, NULL, on_closed };
    int ends[2];
    if (size > MAX_INPUT_BYTES || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return 0;
    AUTO_FD int client = ends[0];
    int result = io_write_all(client, data, size);
    assert(result == 0);
    shutdown(client, SHUT_WR);
    peer_open(uv_default_loop(), ends[1], &handlers);
    AUTO_BUFFER struct buffer replies = { 0 };
    do
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    while (io_read_all(client, SIZE_MAX, &replies) == -EAGAIN);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    size_t lines = 0;
    for (size_t i = 0; i < size; i++)
        lines += data[i] == '\n';
    assert(check_replies(replies.length ? replies.data : NULL) == lines);
    return 0;
}
