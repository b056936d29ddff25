/* store_links.h - pnpm, uv and Bun install a package's files as hard links to a store that all the
 * user's projects share. Before a run writes such a file, its name is given to a copy. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* For an allowed change to a file's content. Returns 0 if it may go ahead, CALL_AGAIN once the name
 * leads to a copy, or -errno. */
int store_links_detach(struct call *call, struct call_file *file);
