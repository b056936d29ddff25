/* worktree_snapshot.h - a worktree's work as git objects, and the tree that merging it would give.
 * The objects are made in the temporary git folder, so nothing else changes. One thread at a
 * time. */
#pragma once

#include "tui/work/work_git.h"

/* Zeroed, it is empty. Commits and trees are ids. */
struct worktree_snapshot {
    char *tip;  /* the commit that the run ended on */
    char *tree; /* with uncommitted changes and untracked files */
    char *id;   /* names those two */
    size_t uncommitted;
    bool unresolved; /* the run stopped within a merge or rebase that has conflicts */

    /* Sentences on work that is not in the tree, and so keeps the worktree from being removed. */
    struct string_list left_out;

    struct string_list ignored; /* the files and whole folders that git ignores */

    char *target; /* the ref of the checkout's branch, or NULL if it is on none */
    char *head;   /* the checkout's commit */

    /* The change to show. Without conflicts, it is from head to the merged tree. */
    char *before;
    char *after;
    struct string_list conflicts;
};

#define AUTO_WORKTREE_SNAPSHOT AUTO(worktree_snapshot_release)

int worktree_snapshot_take(const struct work_git *git, struct worktree_snapshot *snapshot,
                           struct error *error);

/* The commit of the worktree's HEAD, or else of its branch; or NULL. The caller frees it. */
char *worktree_snapshot_tip(const struct work_git *git);

/* Fills target and head alone. */
int worktree_snapshot_find_target(const struct work_git *git, struct worktree_snapshot *snapshot,
                                  struct error *error);

/* Adds the sentence "PATH WHY" to left_out, unless it is there already. */
void worktree_snapshot_leave_out(struct worktree_snapshot *snapshot, const char *path,
                                 const char *why);

#define SUBMODULE_HAS_COMMITS "is a submodule that may have commits of its own"

#define RUN_INDEX "run-index"

/* Copies the index in a git folder that a run could write to RUN_INDEX. */
int worktree_snapshot_take_index(const struct work_git *git, const char *git_dir);

void worktree_snapshot_release(struct worktree_snapshot *snapshot);
