/* install_fd.h - gives a caller a file that the broker has opened. */
#pragma once

#include "supervisor/broker/call.h"

/* Adds a copy to the caller's descriptors and returns its number there, or -errno. The caller still
 * waits: close the broker's own before the reply, or exec would find a written file busy. flags are
 * the open's. */
int handover_add(struct call *call, int fd, int flags);

/* For a regular file or directory that is only read: adds it and replies in one step, which saves
 * waking the broker again, and closes *fd. Returns CALL_GONE, or -errno for the reply. */
int handover_reply(struct call *call, int *fd, int flags);
