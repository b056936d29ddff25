/* restore_steps.h - the single file operations of an undo. Each is recorded in the journal like
 * a run's change, so an undo can itself be finished or undone. None follows a symlink. All
 * return 0 or -errno. Any thread. */
#pragma once

#include "audit/undo/file_version.h"
#include "audit/undo/recorder.h"

struct step_context {
    struct recorder *recorder;
    struct error *error;
};

int restore_step_remove(const struct step_context *context, const char *path);

/* `to` must not exist, except to replace it. These and restore_step_create make missing folders
 * above the new name. */
int restore_step_rename(const struct step_context *context, const char *from, const char *to);
int restore_step_link(const struct step_context *context, const char *from, const char *to);
int restore_step_replace(const struct step_context *context, const char *from, const char *to);

/* Makes an empty file, a folder, a FIFO or a symlink that only its owner can use. */
int restore_step_create(const struct step_context *context, const char *path,
                        const struct file_version *version);

/* Replaces a regular file's content with that of the descriptor. */
int restore_step_content(const struct step_context *context, const char *path, int from);

/* A folder's times stay as they are. */
int restore_step_attributes(const struct step_context *context, const char *path,
                            const struct file_version *version);
