/* step_links.h - keeps hard links together while steps are undone one after another. An undo brings
 * a deleted file back as a copy with a new inode, so the undo of an earlier step must treat that
 * copy as the file itself. Internal to step_plan.c. */
#pragma once

#include "audit/undo/step_content.h"

/* Fills planner->copies. */
void step_links_find_copies(struct step_planner *planner);

/* If the step found a file with several names at the change's path: another name that the file, or
 * a copy of it, has now. Else NULL. The comparison owns the result. */
const char *step_links_other_name(const struct step_planner *planner,
                                  const struct step_change *change);

/* If the plan recreates the change's file, has it linked to that other name instead. The two stay
 * apart if later work has given the other name another content or other attributes. */
void step_links_rejoin(struct step_planner *planner, const struct step_change *change);
