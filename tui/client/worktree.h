/* worktree.h - a git worktree and branch of one run's own, under XDG_DIR_DATA. */
#pragma once

#include "audit/store/audit_open.h"
#include "supervisor/rules/project.h"
#include "tui/client/worktree_record.h"

struct worktree;

/* Checks out the project's HEAD on a new branch. name is the run's, or NULL. */
int worktree_create(const struct project *project, const char *name, struct worktree **made,
                    struct error *error);

const char *worktree_path(const struct worktree *worktree);
const char *worktree_reference(const struct worktree *worktree); /* refs/heads/gatehouse/NAME */

/* If the workspace is in an earlier run's worktree, the ref of the branch that a run there may move
 * without a question; else NULL. The caller frees it. */
char *worktree_find_own_branch(const struct project *project);

/* What it holds now is no work of the run's, so it is removed at the end if it stays so. */
void worktree_mark_untouched(struct worktree *worktree);

/* The same once the run's `setup` lines are done, but only for what the run itself has changed. */
void worktree_mark_set_up(struct worktree *worktree);

/* Records files or folders, relative to the worktree, that were copied in and are never to be
 * merged. Call it before the run starts. */
int worktree_add_copies(struct worktree *worktree, const struct string_list *paths,
                        struct error *error);

/* Once the run's processes are gone: removes the worktree and its branch if the run changed
 * nothing, and frees it. Returns lines for the person, safe on a terminal and without a last
 * newline; the caller frees them. */
char *worktree_finish(struct worktree *finished);

/* git reads all of a repository's worktrees when it adds one, and fails on a half-made one. So this
 * lock on the project's folder of worktrees is held while one is added or removed. Returns a
 * descriptor. */
int worktree_lock_project(const char *folder, struct error *error);

/* Fills made_branches from that run's journal, unless they are known. */
void worktree_find_branches(struct audit *audit, int64_t id, struct worktree_record *record);
