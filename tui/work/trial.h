/* trial.h - trials as a kind of work, and in `diff`. Call from the thread that is using the
 * connection. */
#pragma once

#include "audit/undo/diff.h"
#include "tui/work/work.h"

extern const struct work_kind trial_kind;

/* For a trial that has not been merged, what a merge would do. For any other run, diff_make. */
int trial_diff_make(struct audit *audit, const struct audit_run *run,
                    const struct diff_options *options, struct diff *diff, struct error *error);
