/* object_job.h - the job that checks a loose object or a pack against the id in its name. It can
 * read only its descriptor, which is that file. */
#pragma once

#include "supervisor/core/job.h"
#include "supervisor/helpers/git/git_id.h"

struct object_job_request {
    struct git_id id;
    bool is_pack;
};

/* The input is the request. The output is one byte, which is 1 if the file has that id. */
extern const struct job_spec object_job;
