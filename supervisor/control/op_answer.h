/* op_answer.h - the control operations that answer requests and change the rules in force. They
 * take turns, so of two answers to one request the first wins and the second saves nothing. Each is
 * a peer's serve handler. */
#pragma once

#include "supervisor/control/control_server.h"

int op_answer(struct peer *peer, struct error *error);
int op_try(struct peer *peer, struct error *error);
int op_covers(struct peer *peer, struct error *error);
int op_reload(struct peer *peer, struct error *error);

/* Replies to answers that have been given: the run may have ended because of one. */
void op_answer_stop(struct control *control);
