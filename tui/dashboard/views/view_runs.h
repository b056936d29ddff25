/* view_runs.h - the Runs view: every run, and the chosen one's commands beside its live screen. */
#pragma once

#include "tui/dashboard/model/command_tree.h"

/* The run that its cursor is on, or was last; or NULL. */
struct known_run *runs_view_chosen(const struct board *board);

/* The command under the cursor while the tree has the focus; else NULL. */
const struct branch *runs_view_command(const struct board *board);
