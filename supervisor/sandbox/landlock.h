/* landlock.h - the backstop: the run itself may not write, make or remove a file, nor connect. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

/* Returns the ruleset. Init calls it, once the mounts are made. A command that joins the run gets a
 * domain of its own, from which it must be able to signal the others; so its ruleset leaves signals
 * to the pid namespace, or to landlock_scope_signals. So does that of a run's own command if it has
 * services to signal. */
int landlock_prepare(const struct plan *plan, int version, bool joins, struct error *error);

/* Keeps the caller and its descendants from signalling any other process, if the kernel can. */
int landlock_scope_signals(int version, struct error *error);

int landlock_enter(int ruleset, struct error *error);
