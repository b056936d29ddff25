/* push_preview.h - what a `git push` would send, and where. It asks no remote, and so goes by the
 * last fetch. For the loss job only, whose end frees what this allocates. */
#pragma once

#include "supervisor/helpers/git/git_command.h"

/* words follow `push`, and end with NULL. Appends a preview (review_job.h) and a sentence of risk
 * (risk.h). False if git could not tell. */
bool push_preview(struct git_command *git, char *const *words, struct buffer *preview,
                  struct buffer *risk);
