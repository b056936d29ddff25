#include "share/base/json_lines.h"

#include <string.h>

enum { CHUNK = 65536, KEPT_CAPACITY = 4 * CHUNK, MAX_WEIGHT = 500000, OBJECT_WEIGHT = 8 };

/* One large message must not stay in memory for ever. */
static void drop_front(struct buffer *buffer, size_t size)
{
    if (size == buffer->length && buffer->capacity > KEPT_CAPACITY)
        buffer_release(buffer);
    else if (size)
        buffer_drop(buffer, size);
}

bool json_lines_fill(struct json_lines *wire)
{
    if (wire->in.length - wire->taken > MAX_JSON_LINE) {
        wire->skipping = true;
        wire->taken = wire->searched = wire->in.length;
    }
    drop_front(&wire->in, wire->taken);
    wire->searched -= wire->taken;
    wire->taken = 0;
    ssize_t size = read(wire->in_fd, buffer_room(&wire->in, CHUNK), CHUNK);
    if (size > 0)
        buffer_resize(&wire->in, wire->in.length + (size_t)size);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

/* json-c spends some 100 bytes on a value and 800 on an object, however short their text is. */
static bool too_intricate(const char *text, size_t size)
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

bool json_lines_next(struct json_lines *wire, struct json_lines_line *line)
{
    const char *data = buffer_text(&wire->in);
    const char *end = memchr(data + wire->searched, '\n', wire->in.length - wire->searched);
    if (!end) {
        wire->searched = wire->in.length;
        return false;
    }
    *line = (struct json_lines_line){ .text = data + wire->taken };
    line->size = wire->skipping ? 0 : (size_t)(end - line->text);
    if (line->size && !too_intricate(line->text, line->size))
        line->message = json_parse_line(line->text, line->size);
    wire->skipping = false;
    wire->taken = wire->searched = (size_t)(end - data) + 1;
    return true;
}

void json_lines_send(struct json_lines *wire, struct json_object *message)
{
    json_add_line(&wire->out, message);
}

bool json_lines_flush(struct json_lines *wire)
{
    if (!wire->out.length)
        return true;
    ssize_t size = write(wire->out_fd, wire->out.data, wire->out.length);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR;
    drop_front(&wire->out, (size_t)size);
    return true;
}

void json_lines_release(struct json_lines *wire)
{
    buffer_release(&wire->in);
    buffer_release(&wire->out);
    *wire = (struct json_lines){ .in_fd = -1, .out_fd = -1 };
}
