/* hook_relay.h - stands between the agent and a program that may be one of the user's hooks.
 *
 * In a system such a program is made of files that any command may have written, and its reply
 * could send the agent's file tools to the login. So a hook's output is held until the hook ends,
 * and then passes through helpers/hook/hook_reply.h. The agent's first words tell a hook from an
 * MCP server or any other program, whose output passes at once and unchanged. */
#pragma once

#include "supervisor/hooks/hook_server.h"

enum { RELAYED_STREAMS = 3 };

/* Takes over all the descriptors. Both arrays go by the streams' numbers, and have -1 for an output
 * that is not relayed. Threads of its own serve them until they are closed. */
int hook_relay_start(struct hook_server *server, int pidfd, const int *to_agent,
                     const int *to_program);
