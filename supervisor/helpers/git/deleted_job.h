/* deleted_job.h - the job that tells which deleted or overwritten files git cannot bring back.
 * git_confine.h says what it can do. */
#pragma once

#include "supervisor/core/job.h"

/* The input's parts are git's resolved path; the folders that it may read, with a NUL after each;
 * and the folder to run in. Two follow for each file: its path from there, and the struct timespec
 * of its last modification. The output has a byte for each file, which is 1 if its content is lost
 * and it was no ignored file. It is empty if git could not tell. */
extern const struct job_spec deleted_job;
