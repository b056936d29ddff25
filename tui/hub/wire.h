/* wire.h - JSON lines over non-blocking descriptors, which stay the caller's. The other end is
 * not trusted: a line that is too long or too intricate is skipped, and memory stays bounded. */
#pragma once

#include "share/base/json.h"

enum { WIRE_MOST_LINE = 16 << 20 };

/* Zeroed but for the descriptors, it is ready. */
struct wire {
    int in_fd;
    int out_fd;
    struct buffer in;
    struct buffer out;
    size_t taken;    /* of in, handed out already */
    size_t searched; /* of in, known to hold no further newline */
    bool skipping;   /* the rest of a line that is too long */
};

struct wire_line {
    struct json_object *message; /* the caller releases it; NULL if the line is no message */
    const char *text;            /* lasts until the next wire_fill */
    size_t size;
};

/* Reads once. False at the end of the input. */
bool wire_fill(struct wire *wire);
bool wire_next(struct wire *wire, struct wire_line *line);

/* Queues the message; wire_flush writes what fits, and is false once nobody reads. */
void wire_send(struct wire *wire, struct json_object *message);
bool wire_flush(struct wire *wire);

void wire_release(struct wire *wire);
