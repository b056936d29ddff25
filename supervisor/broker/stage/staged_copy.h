/* staged_copy.h - a file with no name that holds a guarded file's new content, and how it takes the
 * guarded name in one step. Any thread. */
#pragma once

#include "supervisor/broker/serve/broker_state.h"

enum { MAX_STAGED_BYTES = 64 << 20 };

/* A copy has such a name for a moment on its way. No run may write one. */
#define STAGED_NAME_PREFIX ".gatehouse-staged-"

struct staged_copy {
    int fd;        /* read-only */
    bool linkable; /* it is in the target's file system, and not in memory */
};

/* The name that a copy is for. */
struct staged_target {
    const char *path;
    int folder;
    const struct stat *replaced;  /* what must still have that name; NULL if nothing may */
    const struct buffer *content; /* to land in place of the copy's own, or NULL */
};

/* Makes one that only its owner can read and write, with the content of `from` unless that is -1.
 * -EFBIG past MAX_STAGED_BYTES. */
int staged_copy_create(int folder, int from, struct staged_copy *copy);

/* Whether anything can still write to the regular file that fd reads: a descriptor in any process,
 * one in flight on a socket, or a mapping. True where that cannot be told. */
bool file_has_writer(int fd);

/* Gives the copy its name, and journals that for the writer. -ESTALE if the target has changed or
 * its folder has moved. */
int staged_copy_land(struct broker *broker, const struct staged_copy *copy,
                     const struct staged_target *target, struct process *writer,
                     struct error *error);
