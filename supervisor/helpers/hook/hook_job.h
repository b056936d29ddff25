/* hook_job.h - the job that reads one hook's message from the descriptor that it is given. Its
 * output is as hook_message_flatten makes it, and empty for a message that is malformed, too large
 * or too slow in coming. */
#pragma once

#include "supervisor/core/job.h"

extern const struct job_spec hook_job;
