/* hook_reply.h - the job that takes out of a hook's reply whatever would make the agent itself act:
 * other arguments for a file tool, a further tool call, a prompt, or a reply in the model's name.
 * Decisions and text for the model stay, and so does another command for the shell tool.
 *
 * Its input is the hook's output. Its own is one byte that says whether anything was taken out,
 * and then the text to pass on. */
#pragma once

#include "supervisor/core/job.h"

enum { MAX_HOOK_REPLY = 16 << 20 };

extern const struct job_spec hook_reply_job;

/* False if the job would find nothing to take out. It parses nothing. */
bool hook_reply_may_steer(const char *bytes, size_t size);
