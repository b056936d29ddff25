#include "share/base/json_lines.h"

#include "share/base/io.h"

#include <string.h>

#include <sys/socket.h>

enum { CHUNK = 65536, MAX_WEIGHT = 500000, OBJECT_WEIGHT = 8 };

/* An empty buffer is freed, so that one large message does not stay in memory for ever. */
static void drop_front(struct buffer *buffer, size_t size)
{
    if (size == buffer->length)
        buffer_release(buffer);
    else if (size)
        buffer_drop(buffer, size);
}

static ssize_t receive_with_fd(struct json_lines *stream, char chunk[CHUNK])
{
    int fd;
    ssize_t size = io_receive_fd(stream->in_fd, chunk, CHUNK, &fd);
    if (fd >= 0) {
        fd_close(&stream->passed_fd);
        stream->passed_fd = fd;
    }
    return size;
}

/* On failure the result is negative and errno is set. */
static ssize_t read_chunk(struct json_lines *stream, char chunk[CHUNK])
{
    if (stream->flags & JSON_LINES_RECEIVE_FD)
        return receive_with_fd(stream, chunk);
    if (!(stream->flags & JSON_LINES_SOCKET))
        return read(stream->in_fd, chunk, CHUNK);
    size_t wanted = CHUNK;
    if (stream->flags & JSON_LINES_NO_READ_AHEAD) {
        ssize_t seen = recv(stream->in_fd, chunk, CHUNK, MSG_DONTWAIT | MSG_PEEK);
        if (seen <= 0)
            return seen;
        const char *newline = memchr(chunk, '\n', (size_t)seen);
        wanted = (size_t)(newline ? newline - chunk + 1 : seen);
    }
    return recv(stream->in_fd, chunk, wanted, MSG_DONTWAIT);
}

ssize_t json_lines_read(struct json_lines *stream)
{
    bool limited = !(stream->flags & JSON_LINES_UNLIMITED);
    if (limited && stream->in.length - stream->taken > MAX_JSON_LINE) {
        stream->skipping = true;
        stream->taken = stream->searched = stream->in.length;
    }
    drop_front(&stream->in, stream->taken);
    stream->searched -= stream->taken;
    stream->taken = 0;

    char chunk[CHUNK];
    ssize_t size = read_chunk(stream, chunk);
    if (size < 0)
        return errno == EINTR ? -EAGAIN : -errno;
    buffer_add(&stream->in, chunk, (size_t)size);
    return size;
}

bool json_lines_fill(struct json_lines *stream)
{
    ssize_t size = json_lines_read(stream);
    return size > 0 || size == -EAGAIN;
}

/* Estimates the memory that parsing would take, in units of about 100 bytes: json-c spends one on a
 * value and eight on an object, however short their text is. */
static bool too_costly_to_parse(const char *text, size_t size)
{
    size_t weight = 0;
    char quote = 0;
    for (size_t at = 0; at < size && weight <= MAX_WEIGHT; at++) {
        if (quote && text[at] == '\\')
            at++;
        else if (text[at] == '"')
            quote = !quote;
        else if (!quote && text[at] == '\'')
            return true; /* json-c takes it for a quote, which would hide values from this count */
        else if (!quote && text[at] == '{')
            weight += OBJECT_WEIGHT;
        else if (!quote && (text[at] == ',' || text[at] == '['))
            weight += text[at] == '[' ? OBJECT_WEIGHT / 2 : 1;
    }
    return weight > MAX_WEIGHT;
}

size_t json_lines_next_size(struct json_lines *stream)
{
    const char *data = buffer_text(&stream->in);
    const char *newline =
        memchr(data + stream->searched, '\n', stream->in.length - stream->searched);
    stream->searched = newline ? (size_t)(newline - data) : stream->in.length;
    return stream->searched - stream->taken;
}

bool json_lines_next(struct json_lines *stream, struct json_lines_line *line)
{
    size_t size = json_lines_next_size(stream);
    if (stream->searched == stream->in.length)
        return false;
    *line = (struct json_lines_line){ .text = stream->in.data + stream->taken,
                                      .size = stream->skipping ? 0 : size };
    bool limited = !(stream->flags & JSON_LINES_UNLIMITED);
    if (line->size && !(limited && too_costly_to_parse(line->text, line->size)))
        line->message = json_parse_line(line->text, line->size);
    stream->skipping = false;
    stream->taken = ++stream->searched;
    return true;
}

void json_lines_send(struct json_lines *stream, struct json_object *message)
{
    json_add_line(&stream->out, message);
}

bool json_lines_flush(struct json_lines *stream)
{
    if (!stream->out.length)
        return true;
    const struct buffer *out = &stream->out;
    ssize_t size = stream->flags & JSON_LINES_SOCKET
                       ? send(stream->out_fd, out->data, out->length, MSG_DONTWAIT | MSG_NOSIGNAL)
                       : write(stream->out_fd, out->data, out->length);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR;
    drop_front(&stream->out, (size_t)size);
    return true;
}

void json_lines_release(struct json_lines *stream)
{
    buffer_release(&stream->in);
    buffer_release(&stream->out);
    *stream = (struct json_lines){ .in_fd = -1, .out_fd = -1 };
}
