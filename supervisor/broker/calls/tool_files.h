/* tool_files.h - in a system, tells the files that the model asks for from those that the agent
 * loads. The first are the system's, as for commands; the rest are the host's
 * (resolve/host_view.h).
 *
 * A file is the model's once a tool call has named it. Only the agent can announce one,
 * and the rules for the file are the same either way. */
#pragma once

#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/broker/serve/call.h"

/* For a lookup by the agent. */
bool tool_files_include(struct call *call, const struct lookup *lookup);

/* The path as the caller spells it, but from the root; or NULL. The caller frees it. */
char *tool_files_spell_out(const struct lookup *lookup);
