/* worktree.h - a git worktree and branch of one run's own, under XDG_DIR_DATA. */
#pragma once

#include "supervisor/rules/project.h"

struct worktree;

/* Checks out the project's HEAD on a new branch. name is the run's, or NULL. */
int worktree_create(const struct project *project, const char *name, struct worktree **made,
                    struct error *error);

const char *worktree_path(const struct worktree *worktree);

/* Once the run's processes are gone: removes the worktree and its branch if the run changed
 * nothing, and frees it. Returns lines for the person, safe on a terminal and without a last
 * newline; the caller frees them. */
char *worktree_finish(struct worktree *finished);
