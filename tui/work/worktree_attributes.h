/* worktree_attributes.h - the attributes that a run has added and that are safe to follow: those
 * for line endings and Git LFS. Without them, files that the run put under LFS would be committed
 * whole, and look changed after the merge. One thread at a time. */
#pragma once

#include "tui/work/work_git.h"

/* If the relative path is a .gitattributes that differs from the checkout's, appends its safe
 * attributes, with patterns that are relative to the worktree. */
void worktree_attributes_read(const struct work_git *git, const char *path, struct buffer *lines);

/* Writes them to WORK_ATTRIBUTES, where the checkout's own attributes override them. */
int worktree_attributes_apply(const struct work_git *git, const struct buffer *lines,
                              struct error *error);
