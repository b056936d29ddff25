/* trial_plan.h - what a trial adds to the plan of a sandbox. */
#pragma once

#include "supervisor/rules/project.h"
#include "supervisor/sandbox/plan/plan.h"

/* Adds the folders that a trial's overlays cover: home, the workspace and its repository, less
 * those that lie in another. */
void trial_plan_folders(const struct project *project, struct string_list *folders);

/* Does nothing unless the project has a trial. The plan has its environment already. */
void trial_plan(const struct project *project, struct plan *plan);
