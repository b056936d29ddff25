/* export_sink.h - where `export` sends its messages: standard output, or a socket. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#include <stdbool.h>

struct outlet {
    const char *address; /* NULL: standard output */
    int fd;
    bool datagrams;
    bool counted; /* each message has its length in front, as RFC 6587 has it for syslog */
    struct buffer waiting;
};

/* address is tcp://HOST:PORT, udp://HOST:PORT, unix:PATH or NULL; -EINVAL for anything else. */
int outlet_open(struct outlet *outlet, const char *address, bool syslog, struct error *error);
void outlet_close(struct outlet *outlet);

/* The message has no newline. */
int outlet_send(struct outlet *outlet, const char *message, size_t size, struct error *error);

/* Returns once all that was sent is as safe as can be known: on the disk, or acknowledged by the
 * other machine. */
int outlet_flush(struct outlet *outlet, bool safely, struct error *error);
