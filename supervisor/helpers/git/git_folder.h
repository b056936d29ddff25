/* git_folder.h - reads the files of a repository's git folder, other than its objects. The current
 * directory is that folder. For the git job only.
 *
 * git is not asked, because it would obey the repository's configuration, and would leave out a
 * ref whose object it cannot find. */
#pragma once

#include "share/base/string_list.h"
#include "supervisor/helpers/git/git_id.h"

enum { GIT_MAX_TIPS = 200000 };

/* Appends what every ref, HEAD and stash entry names, in all worktrees, with FETCH_HEAD and the
 * like and the latest entries of HEAD's reflog. own is the worktree's own git folder, whose HEAD
 * comes first. An outdated value may be listed too. Returns -errno if one may have been missed. */
int git_folder_list_tips(const char *own, struct buffer *tips);

size_t git_folder_id_size(void);

/* Appends the other object folders that the repository borrows from. */
void git_folder_list_alternates(struct string_list *folders);
