/* system_packages.h - brings a run's system in line with the host's packages (host_packages.h). */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"
#include "supervisor/system/system_run.h"

/* The only command that a system runs while its packages clash with the host's. */
#define REPAIR_COMMAND "gatehouse-repair"

/* Adds the merged lists to the run's top layer, so the system itself changes only if the run
 * changes a package. *notice gets a line for the person, or stays NULL. Fails on a clash. */
int system_packages_plan(const struct system *system, const struct system_run *run,
                         struct plan *plan, char **notice, struct error *error);
