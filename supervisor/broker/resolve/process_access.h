/* process_access.h - in a run that has an agent, keeps each process out of those with a higher
 * role: their memory, environment and descriptors. It also keeps commands out of the agent's
 * hooks, whose replies can rewrite a tool call. In any run, it keeps all processes out of a command
 * that is joining the run. Any thread.
 *
 * Pin the process first, then ask, then act on what was pinned. An id that changes hands meanwhile
 * leaves a dead process pinned, and a command never gets a higher role. */
#pragma once

#include "supervisor/broker/resolve/resolve.h"

/* Returns 0, -EPERM or -ESRCH for the thread with that id on the host. */
int process_access_check(const struct sandbox_fs *fs, const struct process *caller, pid_t target);

/* Whether a file of /proc is closed to the caller. What ps shows is open to all. */
bool process_access_denies_file(const struct lookup *lookup, const char *path, bool writing);

/* Whether the path is in a process's folder of /proc, and is more than ps shows. */
bool process_access_is_private(const char *path);

/* Opening with O_PATH is not refused, so any process can pin a pipe or a nameless file that the
 * agent has open. No rule guards such a file, so it is reached only by way of a descriptor that
 * gives access to it already. The file was found by the link `name` in the folder `links` of /proc,
 * or with NULL by the caller's own descriptor. */
bool process_access_denies_nameless(const struct lookup *lookup, const char *links,
                                    const char *name, const struct resolved *at);
