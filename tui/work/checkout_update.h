/* checkout_update.h - brings a merge's files into the person's checkout, so that it can be killed
 * at any point and run again.
 *
 * `git merge` and `git read-tree` would not do. They leave half-written files when killed, replace
 * ignored files without a word, and obey the .gitattributes that they are checking out, whose
 * filter may be a script that they have just checked out too. Here every file is first staged in
 * the record's folder, while the checkout still holds only the person's own attributes and scripts.
 * Then each takes its name in one step, and no filter runs again. One thread at a time. */
#pragma once

#include "tui/work/worktree_changes.h"

/* Fails, with the reason, if the checkout has uncommitted changes or a file in the way. With
 * `resuming`, what an interrupted checkout_update_apply of these changes has done does not count.
 */
int checkout_update_check(const struct work_git *git, const struct tree_changes *changes,
                          bool resuming, struct error *error);

int checkout_update_stage(const struct work_git *git, const struct tree_changes *changes,
                          struct error *error);

/* Updates the files and then the index. */
int checkout_update_apply(const struct work_git *git, const struct tree_changes *changes,
                          struct error *error);

/* Deletes what was staged. */
void checkout_update_discard(const struct worktree_record *record);
