/* op_run.h - the control operations that act on the run. Each is a peer's serve handler. */
#pragma once

#include "supervisor/control/control_server.h"

int steer_pause(struct peer *peer, struct error *error);
int steer_resume(struct peer *peer, struct error *error);
int steer_stop(struct peer *peer, struct error *error);
int steer_checkpoint(struct peer *peer, struct error *error);
int steer_publish(struct peer *peer, struct error *error);
int steer_attach(struct peer *peer, struct error *error);

/* Ends the pause, if any, that lasts as long as this connection. */
void steer_release_hold(struct peer *peer);
