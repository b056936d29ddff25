/* interface.h - configures the only interface of a run's own network. */
#pragma once

#include "supervisor/sandbox/sandbox.h"

/* network is the cookie that its sockets give for SO_NETNS_COOKIE. */
int interface_bring_up(struct sandbox *sandbox, uint64_t *network, struct error *error);
