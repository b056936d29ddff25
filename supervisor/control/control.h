/* control.h - a run's control socket; share/doc/protocol.md has the messages. Loop thread only. */
#pragma once

#include "supervisor/decide/parts.h"

/* Starts listening, runs the `notify` line when something starts to wait, and sets parts->control.
 */
int control_start(struct parts *parts, struct error *error);

/* Sends a `notice` event to those that watch. */
void control_notice(struct control *control, const char *op, const char *text);

/* Reads the saved rules again, off the loop, and hands the result to run_use_policy. */
void control_reload(struct control *control);

/* Tells those that watch that the run has ended, and removes the sockets. */
void control_stop(struct control *control, int status);
