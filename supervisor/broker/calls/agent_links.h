/* agent_links.h - keeps a symlink from leading the agent to what is its alone.
 *
 * A link is untrusted if a command could have made it, or if it may have come with the project.
 * Through such a link the agent has only a command's rights. Agents often resolve a link first and
 * then open its target by name, so readlink and opens with O_PATH are judged as reads of that. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* Whether the caller is the agent, in a run that tells it from its commands. */
bool agent_links_apply(const struct call *call);

/* Once the file is resolved. Sets file->misled, and returns 0 or -EACCES. */
int agent_links_examine(struct call *call, struct call_file *file);

/* The rest return as file_authorise does. This is for an open with O_PATH. */
int agent_links_check_path_only(struct call *call, const struct lookup *lookup);

/* For a readlink in /proc, by which the agent learns where such an open has really led. */
int agent_links_check_descriptor(struct call *call, const struct lookup *lookup);

/* For a readlink of the symlink at that resolved path, which has that text. */
int agent_links_check_text(struct call *call, const char *link, const char *text);
