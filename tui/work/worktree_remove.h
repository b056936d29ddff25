/* worktree_remove.h - takes a worktree and its branches out of the repository, and puts them back.
 * Each function stores its stage first, and calling it again finishes what was interrupted. The
 * caller holds the record's lock. One thread at a time. */
#pragma once

#include "tui/work/work_git.h"

/* Sorts the run's branches: `contained` gets "ID REF" of those that the commit or the checkout
 * contains, and `others` the names of the rest. */
int worktree_remove_sort_branches(const struct work_git *git, const char *commit,
                                  struct string_list *contained, struct string_list *others,
                                  struct error *error);

/* After the work has been merged or pushed as work_commit: deletes the worktree but for the
 * record's `ignored`, and those of its branches that the commit contains. `kept` gets the names of
 * the others. */
int worktree_remove_merged(const struct work_git *git, struct worktree_record *record,
                           struct string_list *kept, struct error *error);

/* Sets aside the worktree with all its files, its git folder and its branches' commits. git is NULL
 * if the repository is gone. */
int worktree_remove_dropped(const struct work_git *git, struct worktree_record *record,
                            struct error *error);
int worktree_remove_undo(const struct work_git *git, struct worktree_record *record,
                         struct error *error);

/* Deletes the record, and all that was set aside. */
int worktree_remove_record(const struct worktree_record *record, struct error *error);
