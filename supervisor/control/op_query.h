/* op_query.h - the control operations that only look. Each is a peer's serve handler. */
#pragma once

#include "supervisor/control/control_server.h"

int op_status(struct peer *peer, struct error *error);
int op_pending(struct peer *peer, struct error *error);
int op_tree(struct peer *peer, struct error *error);
int op_screen(struct peer *peer, struct error *error);
