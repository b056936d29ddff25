/* system_plan.h - plans a run's root in a system: which folders are overlays, and which paths stay
 * the host's. system_root.h applies it. */
#pragma once

#include "policies/settings.h"
#include "supervisor/rules/project.h"
#include "supervisor/sandbox/plan/plan.h"
#include "supervisor/system/system_run.h"

/* Where `pip install --user` installs in a system, in place of ~/.local. */
#define SYSTEM_USER_PREFIX "/usr/local/user"

/* Fills plan->system, and adds to the environment. The rest of the plan is complete by then. */
int system_plan_build(const struct policy *policy, const struct project *project,
                      const struct system *system, const struct system_run *run, struct plan *plan,
                      struct error *error);

/* Shows the host's file or folder at its resolved path, if it exists. The rules apply to it as in
 * any run. Call it before system_layers_plan. */
void system_plan_keep(struct plan *plan, const char *path);
