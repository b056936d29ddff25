/* worktree_submodules.h - checks a new worktree's submodules out from the objects that the project
 * has already. Nothing is fetched, and no hook, filter or `update` command runs. */
#pragma once

#include "supervisor/rules/project.h"

/* Returns how many it has checked out. One whose commit is not there is left empty, and a line says
 * so. Call it before any run has had the worktree. */
int worktree_add_submodules(const struct project *original, const struct project *worktree,
                            struct error *error);
