/* git_job.h - the job that reads a repository, which a run may have rewritten at will. Its
 * descriptor is the git folder. git_confine.h says what it can do. */
#pragma once

#include "supervisor/core/job.h"
#include "supervisor/helpers/git/git_id.h"

enum git_job_op {
    GIT_LIST_TIPS,     /* first: the tips */
    GIT_FIND_NEW,      /* first: the new commits; second: the new barriers */
    GIT_FIND_VERSIONS, /* first: struct git_entry; `yes` if the search was complete */
    GIT_HAS_BLOB,      /* `yes` if it has */
};

struct git_job_request {
    enum git_job_op op;
    int time_ms;          /* for reading objects */
    struct git_id wanted; /* GIT_FIND_VERSIONS: see version_search; size 0 for none */
};

/* The input's parts, in order. Those that an op does not use are empty. */
enum git_job_part {
    GIT_PART_REQUEST,
    GIT_PART_PROGRAM,    /* git's resolved path */
    GIT_PART_EMPTY_SHA1, /* the paths of two empty repositories */
    GIT_PART_EMPTY_SHA256,
    GIT_PART_SUBJECT, /* the worktree's git folder; paths, each with its NUL; or the blob */
    GIT_PART_TIPS,
    GIT_PART_OLD_TIPS, /* for GIT_FIND_VERSIONS, the clean ones */
    GIT_PART_UNTRUSTED,
    GIT_PART_BARRIERS,
    GIT_PART_COUNT,
};

/* The output is this and two lists, as three parts. */
struct git_job_reply {
    int result; /* 0 or -errno */
    int yes;
};

extern const struct job_spec git_job;
