/* object_job.h - the job that checks a loose object, a pack or a Git LFS object against the id in
 * its name. It can read only its descriptor, which is that file. */
#pragma once

#include "supervisor/core/job.h"
#include "supervisor/helpers/git/git_id.h"

enum object_form { OBJECT_LOOSE, OBJECT_PACK, OBJECT_LFS };

struct object_job_request {
    struct git_id id;
    enum object_form form;
};

/* The input is the request. The output is one byte, which is 1 if the file has that id. */
extern const struct job_spec object_job;
