/* loss_job.h - the job that lists what a git command would destroy and git does not have elsewhere,
 * or what a push would send.
 * git_confine.h says what it can do. It trusts the repository, so a run that has rewritten that can
 * mislead it; such a run could also just delete the files. */
#pragma once

#include "supervisor/core/job.h"

/* The input's parts. Lists have a NUL after each string. */
enum loss_part {
    LOSS_PART_STARTED,    /* int64_t: when the run started, in ms of wall time */
    LOSS_PART_PROGRAM,    /* git's resolved path */
    LOSS_PART_READABLE,   /* a list of folders and files */
    LOSS_PART_COMMON_DIR, /* whose alternates may be read too, or empty */
    LOSS_PART_FOLDER,     /* where the command runs, after its -C options */
    LOSS_PART_GIT_DIR,    /* each may be empty */
    LOSS_PART_WORK_TREE,
    LOSS_PART_ARGV,      /* a list */
    LOSS_PART_VARIABLES, /* for a push, a list of those that choose its settings */
    LOSS_PART_COUNT,
};

/* Whether what is lost at a path can be work from before the run. */
enum loss_age {
    LOSS_OLD = 'o',        /* it is: it lies in a stash from before the run, or in a submodule */
    LOSS_UNKNOWN = 'u',    /* that depends on what the file held when the run started */
    LOSS_SUPERSEDED = 's', /* only if the run has not changed the file: a later version stays */
};

/* The output is empty if git could not tell. Else its parts are the work tree's path; the ids of
 * the versions that git keeps of these files (git_id.h); and a list with a loss_age and then a path
 * in each string. Paths are relative to the work tree, but those of `git clean` are as it prints
 * them.
 *
 * For `git push` the parts are those of push_preview.h: the preview, and the risk. */
extern const struct job_spec loss_job;
