/* pull_request.h - pushes a worktree's work and opens a pull request for it with gh. Both run in
 * the person's checkout, which has none of the work. One thread at a time. */
#pragma once

#include "tui/work/work.h"
#include "tui/work/worktree_snapshot.h"

/* Fails if the remote or gh is missing. */
int pull_request_check(const struct work_git *git, const char *remote, struct error *error);

/* Fails if pushing the work would also publish commits of the person's, which no review lists. */
int pull_request_check_base(const struct work_git *git, const char *remote,
                            const struct worktree_snapshot *snapshot, struct error *error);

/* For the record's work_commit, against its target. with_hook runs the person's pre-push hook.
 * Doing it twice does no harm. */
int pull_request_open(const struct work_git *git, const char *remote, bool with_hook,
                      const char *title, const struct work_changes *changes, struct error *error);
