/* tool_targets.h - keeps the agent's file tools from its login, its keys and other projects'
 * transcripts, which a misled model could otherwise ask for by name.
 *
 * The tools run in the agent's process. But gatehouse's hook announces each tool call beforehand,
 * and while the call is open, the agent has only a command's rights to the file that it names. An
 * announcement can only take rights away, so a forged one gains nothing. Claude Code's search runs
 * in a process of its own, which has only those rights to any such file. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* False if tool_targets_examine would leave this file alone. The path is resolved, and outside
 * /proc. */
bool tool_targets_may_include(const struct call *call, const char *path);

/* Call it once the file is resolved. Sets file->tool_target, and returns 0 or -EACCES. */
int tool_targets_examine(struct call *call, struct call_file *file);
