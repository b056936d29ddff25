/* runner_guard.h - keeps what an earlier run wrote from changing an agent that npx starts.
 *
 * Only the agent's launchers can write the runner's cache (sandbox/plan/runner_cache.h). And when
 * the run's command is such a runner, the runner does not see the files that commands can write. A
 * project's .npmrc or node_modules/.bin could otherwise choose what gets the agent's keys. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* Whether files may be hidden from the caller. */
bool runner_guard_applies(const struct call *call);

/* Returns 0, -EACCES for a write, or -ENOENT for a hidden file. */
int runner_guard_check(struct call *call, const struct call_file *file);

/* Whether the file is in a private folder that commands can write, in this run or another. */
bool runner_guard_is_shared(const struct plan *plan, const char *path);
