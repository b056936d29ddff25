/* mount_plan.h - turns a policy into the plan of a sandbox's files. */
#pragma once

#include "policies/settings.h"
#include "supervisor/rules/project.h"
#include "supervisor/sandbox/plan/plan.h"

/* The plan has its isolation, command, directory and environment already. This makes the `private`
 * folders on the host. */
int layout_build(const struct policy *policy, const struct project *project, struct plan *plan,
                 struct error *error);

/* For --reads walled: what can be read, and what is masked within that. */
int layout_wall(const struct policy *policy, struct plan *plan, struct error *error);

/* Whether a wall that was built for the first policy lets nothing be read that this one forbids. */
bool layout_wall_keeps(const struct plan *plan, const struct policy *first,
                       const struct policy *policy);

/* Whether the rules let a run read path unasked. */
bool layout_may_read(const struct policy *policy, const char *path);
