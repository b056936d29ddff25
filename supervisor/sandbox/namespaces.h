/* namespaces.h - starts the process that becomes a sandbox's init. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Like fork, or -errno; with isolated, into new user, mount, pid, network and IPC namespaces. */
pid_t namespaces_fork(bool isolated, int *pidfd);

/* Gives that child the caller's own ids. */
int namespaces_map_ids(pid_t child, struct error *error);
