/* control_socket.h - where a run's control sockets are. Any thread. */
#pragma once

#include "share/base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* Of the protocol in share/doc/protocol.md. */
enum { CONTROL_VERSION = 1 };

/* A run listens in both. Sessions of one user differ in their runtime folder, and a logout removes
 * it; the state folder is the same for all, but may be on a file system without sockets. */
enum socket_place { SOCKET_IN_RUNTIME, SOCKET_IN_STATE, SOCKET_PLACES };

/* The caller frees either path. Without a runtime folder, both places are the same. */
char *control_socket_folder(enum socket_place place);
int control_socket_make_folder(enum socket_place place, char **path, struct error *error);

/* What the names of this state folder's sockets begin with; the run's id follows. Run ids are
 * unique only within a state folder, and several can share a runtime folder. The caller frees it.
 */
char *control_socket_prefix(void);

/* A listening, non-blocking socket, or -errno. The caller frees the path, and removes it. */
int control_socket_listen(enum socket_place where, int64_t run, char **path, struct error *error);

/* A connected, non-blocking socket, or -errno: -ENOENT where the run is not live, and -EAGAIN
 * where it takes no more connections. */
int control_socket_connect(int64_t run);

/* The pid at the other end, which is 0 if it is in another pid namespace; -EPERM for another user.
 */
pid_t control_socket_peer(int socket);
