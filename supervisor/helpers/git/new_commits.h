/* new_commits.h - finds the commits that new tips reach and old tips do not. For the git job
 * only. */
#pragma once

#include "supervisor/helpers/git/git_objects.h"

enum { MAX_NEW_COMMITS = 20000 };

/* Appends them to found. It may take an old commit for new, and never the reverse.
 *
 * Where it cannot go on, because a commit is unreadable or a bound is reached, it appends that
 * commit to new_barriers. It walks through none of the set barriers. So every path from a new tip
 * passes only found commits until it ends, meets an old commit or meets a barrier. */
void new_commits_find(struct git_objects *objects, const struct buffer *new_tips,
                      const struct buffer *old_tips, const struct buffer *barriers,
                      struct buffer *found, struct buffer *new_barriers);
