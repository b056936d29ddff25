/* broker.h - the threads that receive a run's trapped calls, serve each and reply. */
#pragma once

#include "supervisor/broker/serve/broker_state.h"

/* Call it on the loop thread. The broker lasts until the supervisor exits. */
int broker_start(const struct broker_deps *deps, struct broker **started, struct error *error);

/* Takes over the listener of a command that has joined the run, and serves it until its last
 * process has gone. terminal is the master of that command's pty, or -1. */
int broker_join(struct broker *broker, int listener, int terminal, struct error *error);

/* Loop thread, once the run's processes are gone. Judges the files that are still staged, remembers
 * the run's own, and then calls done there. */
void broker_finish(struct broker *broker, void (*done)(void *data), void *data);
