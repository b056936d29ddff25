/* store_links.h - keeps a write from reaching other places through a hard link.
 *
 * pnpm, uv, Bun and conda install files as hard links into a store that all the user's projects
 * share, and `cp -al` makes backups in the same way. Rules see only the name that a run uses, and
 * the run can move that name. So before a run changes such a file, the name is given to a copy. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* For an allowed change to a regular file's content or permissions. Returns 0 if the change may go
 * ahead, CALL_AGAIN once the name leads to a copy, or -errno. */
int store_links_detach(struct call *call, struct call_file *file);

/* For an allowed link. A file keeps its hard links if the run itself made all of them. */
void store_links_before_link(struct call *call, const struct resolved *from);
