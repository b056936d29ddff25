/* submodule_commits.h - finds the submodules of a worktree in which a run has made commits. Each
 * submodule has a repository of its own in the worktree's git folder, so those commits are deleted
 * with the worktree. Any thread. */
#pragma once

#include "share/base/string_list.h"

/* Adds the name of each such submodule, as OUTER/INNER for a nested one. It runs no git. */
void submodule_commits_find(const char *git_dir, struct string_list *names);
