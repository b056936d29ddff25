/* op_run.h - the control operations that act on the run. Each is a peer's serve handler. */
#pragma once

#include "supervisor/control/control_server.h"

int op_pause(struct peer *peer, struct error *error);
int op_resume(struct peer *peer, struct error *error);
int op_stop(struct peer *peer, struct error *error);
int op_checkpoint(struct peer *peer, struct error *error);
int op_publish(struct peer *peer, struct error *error);
int op_attach(struct peer *peer, struct error *error);

/* Ends the pause, if any, that lasts as long as this connection. */
void op_pause_release(struct peer *peer);
