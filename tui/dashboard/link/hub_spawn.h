/* hub_spawn.h - the process at the other end of a host's link. */
#pragma once

#include "tui/dashboard/link/hub_link.h"

/* Fills the host's pid and descriptors. Returns 0 or -errno. */
int launch_start(struct host *host, bool with_terminal);

/* Closes the descriptors, and ends and reaps the process. */
void launch_stop(struct host *host);

/* What to call the machine that a command such as "ssh -p 2222 build" reaches. */
char *launch_name(const char *command);
