/* repository_guard.h - git takes any folder that has a HEAD, objects and refs for a repository, and
 * obeys its config and hooks. So in a folder with a HEAD those are guarded as they are in .git, and
 * a HEAD cannot be put beside such files unasked. Nor can a symlink be put in a git folder. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* Before a write is decided: sets its request's in_git_folder where that applies. */
void repository_guard_describe(struct call *call, struct call_file *file);
