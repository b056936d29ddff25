/* worktree_ignored.h - the ignored files that a run has made or changed in its worktree. A merge
 * does not bring them in, and git could not bring them back, so they are kept for as long as the
 * worktree's record. Any thread. */
#pragma once

#include "audit/store/audit_run.h"
#include "tui/client/worktree_record.h"

/* Adds those of the ignored paths and the record's copies that are worth keeping: not installed
 * packages, caches, or copies that are as they were. All paths are relative. run may be NULL. */
void worktree_ignored_select(const struct worktree_record *record, const struct audit_run *run,
                             const struct string_list *ignored, struct string_list *selected);

/* Where they are kept. The caller frees it. */
char *worktree_ignored_folder(const struct worktree_record *record);

/* Moves the record's `ignored` there, from the worktree's files in `from`. Calling it again
 * finishes what was interrupted. */
int worktree_ignored_keep(const struct worktree_record *record, const char *from,
                          struct error *error);
