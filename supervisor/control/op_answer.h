/* op_answer.h - the control operations that answer requests and change the rules in force. They
 * take turns, so of two answers to one request the first wins and the second saves nothing. Each is
 * a peer's serve handler. */
#pragma once

#include "supervisor/control/control_server.h"

int answer_give(struct peer *peer, struct error *error);
int answer_try(struct peer *peer, struct error *error);
int answer_covers(struct peer *peer, struct error *error);
int answer_reload(struct peer *peer, struct error *error);

/* Replies to answers that have been given: the run may have ended because of one. */
void answer_stop(struct control *control);
