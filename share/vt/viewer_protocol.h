/* viewer_protocol.h - the messages between a run's terminal and a viewer: a type byte, a 32-bit
 * length, and that many bytes. Both ends are on one machine, so numbers are in its own order.
 *
 * At the end of a run the supervisor does not wait for a slow viewer. It writes whatever does not
 * fit into the socket to a file, and passes that file's descriptor with the last byte. The viewer
 * reads the rest of the stream from the file. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

enum frame_type {
    /* From the viewer. One that attaches starts hidden. */
    FRAME_SHOW = 1, /* a struct winsize: send what was missed, and continue a stopped command */
    FRAME_HIDE = 2, /* answered by FRAME_HIDDEN */
    FRAME_SIZE = 3, /* a struct winsize */
    FRAME_INPUT = 4,
    FRAME_SIGNAL = 5, /* a byte: the signal for the command */
    FRAME_DETACH = 6, /* the run may outlive this viewer */
    FRAME_KEY = 7,    /* the next input is from a person, and no reply to a query */

    /* From the supervisor. */
    FRAME_OUTPUT = 16,      /* ends between characters and sequences */
    FRAME_OUTPUT_OPEN = 17, /* ends within a sequence */
    FRAME_TITLE = 18,       /* the sequence with which the output has just set the title */
    FRAME_HIDDEN = 19,      /* the terminal is as a shell expects it, and no output follows */
    FRAME_STOPPED = 20,     /* the same, because the command has stopped */
    FRAME_END = 21,         /* a byte, the exit status; then a message, if there is one */
};

struct frame {
    enum frame_type type;
    const char *bytes;
    size_t size;
};

void frame_add(struct buffer *out, enum frame_type type, const void *bytes, size_t size);

/* Reads the frame at *offset and moves past it; false if it has not all arrived. */
bool frame_next(const struct buffer *in, size_t *offset, struct frame *frame);

/* Neither waits. frame_send drops from out what it has sent. frame_receive appends to in, and
 * returns -EPIPE once the other end has gone. */
int frame_send(int socket, struct buffer *out);
int frame_receive(int socket, struct buffer *in);

/* Keeps the socket's buffer small, so that frame_send_last can make room in it. */
void frame_prepare(int socket);
void frame_send_last(int socket, struct buffer *out);
