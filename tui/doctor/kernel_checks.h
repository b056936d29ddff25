/* kernel_checks.h - tries each kernel feature that a run needs, and says how to mend it. */
#pragma once

#include "supervisor/sandbox/plan/plan.h"
#include "tui/doctor/results.h"

/* Returns the isolation that `auto` would choose. */
enum isolation kernel_checks_run(struct findings *findings);
