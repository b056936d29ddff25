/* host_folders.h - a layer of empty folders that makes the host's system writable in a run.
 *
 * A run's user namespace maps one id, and overlayfs cannot copy up a folder whose owner is not
 * mapped. A merged folder takes its owner from its topmost layer, so this layer repeats each such
 * folder as the user's own. One that the user cannot list is opaque: a system has it empty. All the
 * user's systems share the layer. Any thread. */
#pragma once

#include "share/base/error.h"

/* The top-level folders that a system lays over the host's, ending with NULL. */
extern const char *const host_folders_trees[];

/* The layer's tree, which mirrors absolute paths. The caller frees it. */
char *host_folders_path(void);

/* Brings the layer up to date. That takes seconds the first time, and after the
 * host's packages have changed. Otherwise it looks only where software is installed by hand. */
int host_folders_update(struct error *error);

/* Makes the next update look everywhere. */
void host_folders_mark_stale(void);
