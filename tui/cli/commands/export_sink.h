/* export_sink.h - where `export` sends its messages: standard output, or a socket. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#include <stdbool.h>

struct export_sink {
    const char *address; /* NULL: standard output */
    int fd;
    bool datagrams;
    bool counted; /* each message has its length in front, as RFC 6587 has it for syslog */
    struct buffer waiting;
};

/* address is tcp://HOST:PORT, udp://HOST:PORT, unix:PATH or NULL; -EINVAL for anything else. */
int export_sink_open(struct export_sink *sink, const char *address, bool syslog,
                     struct error *error);
void export_sink_close(struct export_sink *sink);

/* The message has no newline. */
int export_sink_send(struct export_sink *sink, const char *message, size_t size,
                     struct error *error);

/* Writes what is buffered. If `safely` is set, it also waits until the data is on the disk, or the
 * other machine has acknowledged it. */
int export_sink_flush(struct export_sink *sink, bool safely, struct error *error);
