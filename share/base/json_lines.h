/* json_lines.h - JSON lines over non-blocking descriptors, which stay the caller's. The other end
 * is not trusted: a line that is too long or too intricate is skipped, and memory stays bounded. */
#pragma once

#include "share/base/json.h"

enum { MAX_JSON_LINE = 16 << 20 };

/* Zeroed but for the descriptors, it is ready. */
struct json_lines {
    int in_fd;
    int out_fd;
    struct buffer in;
    struct buffer out;
    size_t taken;    /* of in, handed out already */
    size_t searched; /* of in, known to hold no further newline */
    bool skipping;   /* the rest of a line that is too long */
};

struct json_lines_line {
    struct json_object *message; /* the caller releases it; NULL if the line is no message */
    const char *text;            /* lasts until the next json_lines_fill */
    size_t size;
};

/* Reads once. False at the end of the input. */
bool json_lines_fill(struct json_lines *wire);
bool json_lines_next(struct json_lines *wire, struct json_lines_line *line);

/* Queues the message; json_lines_flush writes what fits, and is false once nobody reads. */
void json_lines_send(struct json_lines *wire, struct json_object *message);
bool json_lines_flush(struct json_lines *wire);

void json_lines_release(struct json_lines *wire);
