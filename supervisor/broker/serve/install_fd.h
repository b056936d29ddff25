/* install_fd.h - gives a caller a file that the broker has opened. */
#pragma once

#include "supervisor/broker/serve/call.h"
#include <sys/stat.h>

/* Adds a copy to the caller's descriptors and returns its number there, or -errno. The caller still
 * waits: close the broker's own before the reply, or exec would find a written file busy. flags are
 * the open's. */
int install_fd(struct call *call, int fd, int flags);

/* The same under that number, in place of what has it. -EBADF if it is past the caller's limit. */
int install_fd_as(struct call *call, int fd, int flags, int number);

/* For a regular file or directory that is only read: adds it, replies and closes *fd. Where the
 * kernel can do that safely in one step, it saves waking the broker again. Returns CALL_GONE, or
 * -errno for the reply. */
int install_fd_and_reply(struct call *call, int *fd, int flags);

/* Returns once the broker has closed its own copy of each file that it has handed over so. */
void install_fd_wait_for_copies(struct call *call);

/* Whichever of the two suits the file, which is not a regular one opened for writing. */
int install_fd_by_type(struct call *call, int *fd, const struct stat *info, int flags);
