/* run_tool.h - runs git or diff outside the sandbox. Any thread. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

/* The program is looked for in the system's folders and then on PATH. One that lies in the
 * workspace or a temporary folder, where a run could have put it, is refused. The two descriptors,
 * unless NULL, become 3 and 4. Returns its exit status, or -errno; after a status other than 0,
 * error holds what it complained of. */
int run_tool(const char *workspace, const char *const *argv, const int *descriptors,
             struct buffer *output, struct error *error);
