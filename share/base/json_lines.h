/* json_lines.h - one JSON object a line, in both directions, over descriptors that stay the
 * caller's. This is the framing of the control socket and of the link between dashboard and hub.
 *
 * By default the other end is not trusted: a line that is too long, or that would take too much
 * memory to parse, is skipped. */
#pragma once

#include "share/base/json.h"

#include <stdbool.h>
#include <sys/types.h>

enum { MAX_JSON_LINE = 16 << 20 };

enum json_lines_flag {
    /* The descriptors are sockets: never block and never raise SIGPIPE, whatever their mode. */
    JSON_LINES_SOCKET = 1,
    /* Skip no line. The caller can set a limit of its own with json_lines_next_size. */
    JSON_LINES_UNLIMITED = 2,
    /* Leave the bytes after a newline in the socket, for whoever reads it next. */
    JSON_LINES_NO_READ_AHEAD = 4,
    /* Keep in passed_fd the last descriptor that came with the bytes. in_fd must not block. */
    JSON_LINES_RECEIVE_FD = 8,
};

/* Set the descriptors and flags, and zero the rest. */
struct json_lines {
    int in_fd;
    int out_fd;
    int passed_fd; /* with JSON_LINES_RECEIVE_FD: -1 at first, and the caller's to close */
    unsigned flags;
    struct buffer in;
    struct buffer out; /* queued, and not yet written */
    size_t taken;      /* bytes of `in` that json_lines_next has returned */
    size_t searched;   /* no newline lies between `taken` and this offset */
    bool skipping;     /* discarding the rest of a line that is too long */
};

struct json_lines_line {
    struct json_object *message; /* the caller releases it; NULL if malformed or skipped */
    const char *text;            /* valid until the next read */
    size_t size;
};

/* Reads once. Returns the number of bytes, 0 at the end of the input, or -errno, which is -EAGAIN
 * if there is nothing to read yet. */
ssize_t json_lines_read(struct json_lines *stream);

/* The same, for a caller that needs to know only whether the input is still open. */
bool json_lines_fill(struct json_lines *stream);

/* Takes the next complete line from what has been read. False if there is none. */
bool json_lines_next(struct json_lines *stream, struct json_lines_line *line);

/* The size of the next line so far, whether or not it is complete. */
size_t json_lines_next_size(struct json_lines *stream);

/* Queues a message. */
void json_lines_send(struct json_lines *stream, struct json_object *message);

/* Writes as much of the queue as the descriptor takes at once. False on a write error. */
bool json_lines_flush(struct json_lines *stream);

void json_lines_release(struct json_lines *stream);
