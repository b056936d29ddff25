/* git_check.h - drops from a git plan whatever would leave a used repository inconsistent. */
#pragma once

#include "audit/undo/git_plan.h"

/* Call after git_plan_make, with the journal's lock held. */
void git_check_plan(struct git_plan *plan, struct restore *restore);

/* Whether restoring a repository file for file would leave a ref, reflog or index without its
 * objects. `git prune` leaves no other trace. The journal's lock is held. */
bool git_check_is_pruned(const struct restore *restore, const char *repository);
