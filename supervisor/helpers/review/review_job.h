/* review_job.h - the job that reads a guarded file's new content: it says whether the change is
 * harmless, and else makes the diff that a person is shown. broker/stage/content_compare.h is the
 * supervisor's side. */
#pragma once

#include "supervisor/core/job.h"

enum { MAX_PREVIEW_BYTES = 32 * 1024, MAX_TRUSTED_VERSIONS = 2 };

/* The input's parts: the enum file_format as one byte, the path, the workspace, the git common
 * folder or nothing, the notes on remotes, the new content, and then each trusted version, the
 * present one first.
 *
 * The output's parts: one byte that is 1 if the change is harmless, the diff, its risk (risk.h) or
 * nothing, new notes on remotes, and then each folder that the change makes a hooks folder.
 *
 * A line of the diff starts with '+', '-' or ' '; "@@" stands for equal lines, and '!' starts a
 * remark. */
extern const struct job_spec review_job;
