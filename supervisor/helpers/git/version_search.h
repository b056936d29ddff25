/* version_search.h - finds the versions that the trusted history has at some paths. For the git job
 * only.
 *
 * A version counts if a trusted commit introduces it: the commit has it, and none of its parents
 * does. Having it is not enough, since a person's commit inherits what a run's commit below it
 * brought in. But every version of a clean commit counts, as no run's commit lies below one. */
#pragma once

#include "share/base/string_list.h"
#include "supervisor/helpers/git/git_objects.h"

/* What is known about a repository's commits. */
struct commit_trust {
    struct buffer clean;     /* a list of tips; their ancestors are clean too */
    struct buffer untrusted; /* a set */
    struct buffer barriers;  /* a set of commits that are never walked through */
};

enum { MAX_FOUND_VERSIONS = 10000 };

/* Appends a struct git_entry for each version. If wanted is NULL it looks at the first tips and at
 * recent commits, and goes further only to learn where a version of theirs came from. Otherwise it
 * goes on until it has found that blob. Returns whether it saw the whole history. */
bool version_search(struct git_objects *objects, const struct buffer *tips,
                    const struct commit_trust *trust, const struct string_list *paths,
                    const struct git_id *wanted, struct buffer *versions);
