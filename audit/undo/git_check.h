/* git_check.h - drops from a git plan whatever would leave a used repository inconsistent. */
#pragma once

#include "audit/undo/git_plan.h"

/* Call after git_plan_make, with the journal's lock held. */
void git_check_plan(struct git_plan *plan, struct restore *restore, const struct audit_run *run);
