/* lent_terminal.h - lends the user's terminal to a run's own, or to a shell in its sandbox, on any
 * machine. Another machine is not trusted, so it can neither read nor set the clipboard. */
#pragma once

#include "share/base/error.h"
#include "tui/dashboard/link/hub_link.h"
#include "tui/dashboard/widgets/tty_state.h"

/* Call it after tty_state_leave. Returns the exit status of `attach` or `exec`, or -errno. A signal
 * that should end the dashboard ends this too, and is put in *ending_signal. */
int lent_terminal_run(const struct hub_link *link, int64_t run, bool shell, struct tty_state *tty,
                      int *ending_signal, struct error *error);
