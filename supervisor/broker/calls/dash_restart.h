/* dash_restart.h - keeps a signal from failing a trapped call that the kernel itself would never
 * fail so.
 *
 * Until the broker has received a call, a handler without SA_RESTART turns it into EINTR. dash
 * catches SIGCHLD so and does not retry, and with jobs in the background a glob or redirection then
 * silently goes wrong. So dash is traced, for its signals alone and until its next exec; tracing
 * anything else would break debuggers and LeakSanitizer. */
#pragma once

#include "supervisor/broker/serve/call.h"

struct dash_restart;

struct dash_restart *dash_restart_new(void);

/* Call when a process has started a new program. It traces the caller if that needs it. */
void dash_restart_attach(struct dash_restart *dash_restart, struct call *call);
