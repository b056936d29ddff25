/* namespaces.h - starts the process that becomes a sandbox's init. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Like fork, or -errno; with isolated, into new user, mount, pid, network and IPC namespaces. */
pid_t namespaces_fork(bool isolated, int *pidfd);

/* Gives that child the caller's own ids. */
/* only_own is for a system. An overlay reaches its layers with the capabilities of whoever mounted
 * it, and these hold for every mapped owner. */
int namespaces_map_ids(pid_t child, bool only_own, struct error *error);
