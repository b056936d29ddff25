/* run_tool.h - runs git or diff outside the sandbox. Any thread. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

/* The program is looked for in the system's folders first, since PATH may name one that a run
 * can write. The two descriptors, unless NULL, become 3 and 4. Returns its exit status, or
 * -errno. After a status other than 0, error holds its standard error. */
int tool_run(const char *const *argv, const int *descriptors, struct buffer *output,
             struct error *error);
