/* step_plan.h - decides what becomes of the paths that one step changed and that have changed again
 * since. The rest go back as in any undo. It changes no file. One thread at a time. */
#pragma once

#include "audit/undo/compare.h"

/* Call between compare_with_disk, with the step as its span, and restore_choose. It sets each
 * difference's `stays` and `conflict`, and may replace its wanted version with a merged one.
 * Returns false if the step has been taken back already. */
bool step_plan_make(struct comparison *comparison);
