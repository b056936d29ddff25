/* removal_job.h - the job that lists what deleting a file or folder would destroy that git does not
 * have. git_confine.h says what it can do. Its output is for a person alone, since the run may not
 * be allowed to read what it looks at. */
#pragma once

#include "supervisor/core/job.h"

enum removal_part {
    REMOVAL_PART_TARGET,
    REMOVAL_PART_PROGRAM,    /* git's resolved path; each of these is empty outside a repository */
    REMOVAL_PART_TOP,        /* the work tree that holds the target */
    REMOVAL_PART_COMMON_DIR, /* and its git folder */
    REMOVAL_PART_COUNT,
};

/* The output's parts are a preview (review_job.h) and a sentence of risk (risk.h). */
extern const struct job_spec removal_job;
