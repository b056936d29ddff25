/* system_fs.h - tells which files lie in a run's system, and which of those are the system's own:
 * an image's, or written by a run. The others are the host's, seen through an overlay, and reading
 * them is decided as in any run. Any thread. */
#pragma once

#include "supervisor/broker/resolve/resolve.h"

/* Notes the system's mounts, if the plan has one. */
int system_fs_open(struct sandbox_fs *fs, struct error *error);

/* Whether a change to the file, or making it, would go to the system. False without a system. */
bool system_fs_holds(const struct sandbox_fs *fs, const struct resolved *at);

/* Whether it lies in the system and has no content of the host's. Only regular files have content.
 * False negatives are possible; false positives are not. */
bool system_fs_is_own(const struct sandbox_fs *fs, const struct resolved *at);
