/* address.h - where a run's control socket is. Any thread. */
#pragma once

#include "share/base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* What the names of this state folder's sockets begin with; the run's id follows. Run ids are
 * unique only within a state folder, and several can share a runtime folder. The caller frees it.
 */
char *address_prefix(void);

/* A listening, non-blocking socket, or -errno. The caller frees the path, and removes it. */
int address_listen(int64_t run, char **path, struct error *error);

/* A connected, non-blocking socket, or -errno: -ENOENT where the run is not live, and -EAGAIN
 * where it takes no more connections. */
int address_connect(int64_t run);

/* The pid at the other end, which is 0 if it is in another pid namespace; -EPERM for another user.
 */
pid_t address_peer(int socket);
