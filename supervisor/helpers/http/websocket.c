#include "supervisor/helpers/http/websocket.h"

/* RFC 6455, section 5.2. */
enum {
    FINAL = 0x80,
    RESERVED = 0x70,
    CONTROL = 0x08,
    OPCODE = 0x0f,
    MASKED = 0x80,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
};

static size_t extra_length_bytes(int length)
{
    return length == LENGTH_64 ? 8 : length == LENGTH_16 ? 2 : 0;
}

static void add_frame(struct buffer *out, int first, const struct buffer *payload)
{
    uint64_t size = payload->length;
    int length = size < LENGTH_16 ? (int)size : size <= UINT16_MAX ? LENGTH_16 : LENGTH_64;
    buffer_add_byte(out, (char)first);
    buffer_add_byte(out, (char)length);
    for (size_t i = extra_length_bytes(length); i-- > 0;)
        buffer_add_byte(out, (char)(size >> (8 * i)));
    buffer_add(out, buffer_text(payload), size);
}

/* A control frame may come between the fragments of a message, whose held bytes must stay held. */
static void pass_control(const struct mask *mask, const unsigned char *frame, struct buffer *out)
{
    struct mask apart = { .hidden = mask->hidden, .shown = mask->shown };
    AUTO_BUFFER struct buffer payload = { 0 };
    mask_feed(&apart, (const char *)frame + 2, frame[1], &payload);
    add_frame(out, frame[0], &payload);
    buffer_release(&apart.arrived);
    buffer_release(&apart.leaving);
}

/* What the mask emits becomes a fragment of its own, as an intermediary may make it. */
static void pass_data(struct websocket *frames, struct mask *mask, const char *bytes, size_t size,
                      struct buffer *out)
{
    AUTO_BUFFER struct buffer payload = { 0 };
    mask_feed(mask, bytes, size, &payload);
    frames->left -= size;
    bool ends = frames->last && frames->left == 0;
    if (ends)
        mask_flush(mask, &payload);
    if (!ends && payload.length == 0)
        return;
    add_frame(out, (ends ? FINAL : 0) | frames->opcode, &payload);
    frames->opcode = 0;
}

/* Returns the bytes used, 0 if more are needed, or -1. */
static ssize_t pass_next(struct websocket *frames, struct mask *mask, const unsigned char *bytes,
                         size_t size, struct buffer *out)
{
    size_t header = 0;
    if (frames->left == 0) {
        if (size < 2)
            return 0;
        bool control = bytes[0] & CONTROL;
        if ((bytes[0] & RESERVED) || (bytes[1] & MASKED) || (control && bytes[1] >= LENGTH_16))
            return -1;
        header = 2 + (control ? bytes[1] : extra_length_bytes(bytes[1]));
        if (size < header)
            return 0;
        if (control) {
            pass_control(mask, bytes, out);
            return (ssize_t)header;
        }
        frames->left = header == 2 ? bytes[1] : 0;
        for (size_t i = 2; i < header; i++)
            frames->left = frames->left << 8 | bytes[i];
        frames->last = bytes[0] & FINAL;
        if (bytes[0] & OPCODE)
            frames->opcode = bytes[0] & OPCODE;
    }
    size_t payload = size - header < frames->left ? size - header : frames->left;
    pass_data(frames, mask, (const char *)bytes + header, payload, out);
    return (ssize_t)(header + payload);
}

bool websocket_pass(struct websocket *frames, struct mask *mask, struct buffer *in,
                    struct buffer *out)
{
    size_t used = 0;
    ssize_t step = 1;
    while (used < in->length && step > 0) {
        step = pass_next(frames, mask, (unsigned char *)in->data + used, in->length - used, out);
        used += step > 0 ? step : 0;
    }
    if (used)
        buffer_drop(in, used);
    return step >= 0;
}
