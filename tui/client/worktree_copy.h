/* worktree_copy.h - brings the ignored files that `copy` lines name into a new worktree. No symlink
 * is followed on either side, and no file is replaced. */
#pragma once

#include "supervisor/rules/rulebook.h"

/* `main_worktree` is the folder that they come from, and the project of `sources` is the worktree.
 * Adds to `sources` the lines that let the run read them, and to `copied` their relative paths; a
 * folder that git ignores as a whole stands for its files. Prints what is masked or left out. */
int worktree_copy(const char *main_worktree, struct rule_sources *sources,
                  struct string_list *copied, struct error *error);
