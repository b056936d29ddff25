/* op_exec.h - the `exec` operation: one more command in the run's sandbox (sandbox/join.h).
 * Loop thread only. */
#pragma once

#include "supervisor/control/control_server.h"

/* After the reply the connection carries frames (share/vt/viewer_protocol.h): all of them if the
 * command has a terminal, and otherwise only FRAME_SIGNAL and FRAME_END. */
int op_exec(struct peer *peer, struct error *error);

/* Takes over the connection and starts the command; with -1, forgets it. */
void op_exec_connect(struct exec_session *session, int socket);
