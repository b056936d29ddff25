/* launch.h - decides which process supervises a run, and what becomes of this one. */
#pragma once

#include "supervisor/run.h"

/* Fills in the options' terminal fields and starts the run. On a terminal, and with detach, the
 * supervisor is a child in a session of its own; otherwise it is this process.
 *
 * Returns the status to exit with. The supervisor returns only if the run could not start, with
 * -errno; otherwise it exits. Call it before any thread exists. */
int launch_run(struct run_options *options, bool detach, struct error *error);
