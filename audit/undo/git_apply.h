/* git_apply.h - moves the refs and indexes of a git plan. It takes git's locks, and is recorded in
 * the journal like the rest of an undo. One thread at a time. */
#pragma once

#include "audit/undo/git_plan.h"

/* Call after restore_apply, which brings the objects back. A failure changes the outcome of that
 * change, and the rest goes on. */
void git_apply(struct git_plan *plan, struct recorder *recorder);
