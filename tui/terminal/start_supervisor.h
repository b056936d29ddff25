/* start_supervisor.h - decides which process supervises a run, and what becomes of this one. */
#pragma once

#include "supervisor/run.h"

/* Starts the run, filling in the terminal fields of its options. On a terminal, or with detach, the
 * supervisor is a child in a session of its own; otherwise it is this process.
 *
 * Returns the status to exit with. In the supervisor it returns only if the run could not start,
 * with -errno. Call it before any thread exists. */
int start_supervisor(struct run_options *options, bool detach, struct error *error);

/* The same, not detached, for a command that may read a script from standard input. Installers that
 * are piped to a shell ask their questions on /dev/tty, so on a terminal the run still gets a pty.
 */
int start_supervisor_for_script(struct run_options *options, struct error *error);
