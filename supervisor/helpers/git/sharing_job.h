/* sharing_job.h - the job that examines a change to what a repository's worktrees share. Its
 * descriptor is the common git folder. git_confine.h says what it can do. */
#pragma once

#include "supervisor/core/job.h"

/* Each takes two texts. Paths are relative to the git folder. */
enum sharing_op {
    /* A pack's path, with its index beside it. Yes if the index is the one that git would make. */
    SHARING_VERIFY_PACK,

    /* An index's path. As pack_index_is_superseded. */
    SHARING_IS_SUPERSEDED,

    /* Gives a list of ids, as pack_index_list_packed_loose. */
    SHARING_LIST_PACKED_LOOSE,

    /* The path of a new packed-refs. Yes if git will read each line of it as it stands. */
    SHARING_CHECK_PACKED_REFS,

    /* A ref's old id, and its new one or, for a deletion, its name. Gives "LOST GAINED\n", two
     * counts of commits, and then a preview of those. A deletion loses what no other ref has. */
    SHARING_COUNT_COMMITS,

    /* The path of a new reftable/tables.list. As reftable_compare. */
    SHARING_COMPARE_TABLES,
};

/* The input's parts are the op as one byte, git's path, and the two texts. The output is a byte
 * that is 1 for yes or success, and then what the op gives. */
extern const struct job_spec sharing_job;
