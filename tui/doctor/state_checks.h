/* state_checks.h - checks the user's folders and rules, and then tries real runs. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"
#include "tui/doctor/results.h"

/* Leaves this process with the environment of a home that is gone. */
int state_checks_run(struct findings *findings, enum isolation isolation, struct error *error);
