/* worktree_fill.h - makes a new worktree ready to work in: its submodules, the files of the `copy`
 * lines, and a run that starts with the `setup` lines. */
#pragma once

#include "supervisor/run.h"
#include "tui/client/worktree.h"

/* The run's project is the worktree already, and `original` is the one that it was made from. What
 * is left out is printed. Whatever the result, the worktree then counts as untouched. */
int worktree_fill(struct worktree *worktree, const struct project *original,
                  struct run_options *run, struct error *error);
