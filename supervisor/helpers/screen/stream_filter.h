/* stream_filter.h - for a run that has no terminal of its own, though some standard stream is one.
 * Each such stream is replaced by a pty, behind which a confined process filters out what uses the
 * clipboard. Start it while the process has one thread. */
#pragma once

#include "share/base/error.h"

struct stream_filters {
    int originals[3]; /* of the standard streams that were replaced, else -1 */
    int sockets[3];   /* to the process that filters that stream, else -1 */
};

/* Replaces this process's standard streams, which the run will inherit. */
int stream_filters_start(struct stream_filters *filters, struct error *error);

/* Also after a failed start. Waits until what has been written is on the terminal, and puts the
 * streams back. */
void stream_filters_finish(struct stream_filters *filters);
