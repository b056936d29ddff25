/* postgres_plan.h - what the `postgres` profile needs beyond its lines: the script that starts the
 * server, and variables that differ from run to run. */
#pragma once

#include "policies/settings.h"
#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

/* Does nothing unless a service uses that script. Call it once the plan has its environment. */
int postgres_plan(const struct settings *settings, struct plan *plan, struct error *error);
