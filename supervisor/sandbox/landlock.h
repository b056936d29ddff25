/* landlock.h - the backstop: the run itself may not write, make or remove a file, nor connect. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

/* Returns the ruleset. Init calls it, once the mounts are made. */
int landlock_prepare(const struct plan *plan, int version, struct error *error);
int landlock_enter(int ruleset, struct error *error);
