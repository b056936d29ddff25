/* lockdown.h - confines the supervisor itself. It keeps the user's access to files and the network,
 * which it uses on the run's behalf. It loses its capabilities, the means to gain any, exec, and
 * the system calls that a run is refused too. */
#pragma once

#include "share/base/error.h"

/* Call it before any thread exists, so that every thread inherits it. */
int lockdown_supervisor(struct error *error);
