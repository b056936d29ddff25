/* restore_steps.h - the single steps of an undo. Each is recorded in the journal like a run's
 * change, so an undo can be finished or undone. None follows a symlink. All return 0 or -errno. */
#pragma once

#include "audit/undo/file_version.h"
#include "audit/undo/recorder.h"

struct mender {
    struct recorder *recorder;
    struct error *error;
};

int mend_remove(const struct mender *mender, const char *path);

/* to must be free. */
int mend_rename(const struct mender *mender, const char *from, const char *to);
int mend_link(const struct mender *mender, const char *from, const char *to);

/* Makes an empty file, a folder, a FIFO or a symlink that only its owner can use. */
int mend_create(const struct mender *mender, const char *path, const struct version *version);

/* Replaces a regular file's content with that of the descriptor. */
int mend_content(const struct mender *mender, const char *path, int from);

/* A folder's times stay as they are. */
int mend_attributes(const struct mender *mender, const char *path, const struct version *version);
