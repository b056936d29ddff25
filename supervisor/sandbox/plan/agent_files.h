/* agent_files.h - the parts of a plan that concern particular agents' files. */
#pragma once

#include "policies/settings.h"
#include "supervisor/rules/project.h"
#include "supervisor/sandbox/plan/plan.h"

/* The plan has its private folders already. */
void agent_files_plan(const struct policy *policy, const struct project *project,
                      struct plan *plan);
