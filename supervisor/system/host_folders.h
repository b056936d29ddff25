/* host_folders.h - a layer of empty folders that makes the host's system writable in a run.
 *
 * A run's user namespace maps one id, and overlayfs cannot copy up a folder whose owner is not
 * mapped. A merged folder takes its owner from its topmost layer, so this layer mirrors each such
 * folder with one that the user owns. The mirror of a folder that the user cannot list is opaque,
 * so that folder is empty in a system. All of the user's systems share the layer. Any thread. */
#pragma once

#include "share/base/error.h"

/* The top-level folders that a system lays over the host's, ending with NULL. */
extern const char *const host_folders_trees[];

/* The layer's tree, which mirrors absolute paths. The caller frees it. */
char *host_folders_path(void);

/* Brings the layer up to date. The first call scans every folder, which takes seconds, and so does
 * the first call after the host's packages change. Other calls scan only the folders where software
 * is usually installed by hand. */
int host_folders_update(struct error *error);

/* Makes the next update look everywhere. */
void host_folders_mark_stale(void);
