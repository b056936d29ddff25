/* worktree_changes.h - lists what merging a worktree would change, and finds the guarded files
 * among that. Call from the thread that is using the connection. */
#pragma once

#include "tui/work/work.h"
#include "tui/work/worktree_snapshot.h"

enum { MODE_SUBMODULE = 0160000 };

/* Modes are git's, and 0 where there is no file. */
struct tree_change {
    const char *path;
    const char *old_path; /* the same, unless it was renamed */
    uint32_t old_mode, new_mode;
    char old_id[65], new_id[65];
    int64_t added, removed;
};

struct tree_changes {
    struct tree_change *items;
    size_t count;
    struct buffer text; /* holds the paths */
};

#define AUTO_TREE_CHANGES AUTO(tree_changes_release)
#define TREE_CHANGES_EACH(change, list)                                                            \
    for (const struct tree_change *(change) = (list)->items;                                       \
         (change) < (list)->items + (list)->count; (change)++)

/* Between two commits or trees. */
int tree_changes_read(const struct work_git *git, const char *before, const char *after,
                      struct tree_changes *list, struct error *error);
void tree_changes_release(struct tree_changes *list);

/* run may be NULL. Submodules whose commit changes are added to the snapshot's left_out. */
int worktree_changes_describe(struct audit *audit, const struct audit_run *run,
                              const struct work_git *git, struct worktree_snapshot *snapshot,
                              const struct work_view *view, struct work_changes *changes,
                              struct error *error);

/* Adds each path that any of the work's commits changes, once. */
int worktree_changes_in_commits(const struct work_git *git,
                                const struct worktree_snapshot *snapshot, struct string_list *paths,
                                struct error *error);
