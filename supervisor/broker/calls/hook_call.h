/* hook_call.h - the open by which an agent's hook reports; see hooks/hook_setup.h. */
#pragma once

#include "supervisor/broker/serve/call.h"

/* The caller gets /dev/null, whether or not its message was taken. */
int serve_hook(struct call *call, int flags);

/* In a system the hook's shell is a command's to replace, and a hook's reply can rewrite the
 * agent's tool call. So the broker takes the shell's streams at its exec, which it lets through. */
int serve_hook_at_exec(struct call *call);

/* For an exec by which the agent starts a command. An MCP server can look like a hook too. */
bool hook_call_may_be_users(struct call *call, const struct string_list *argv,
                            const struct string_list *environment);

/* For such an exec in a system. Sends the program's streams through hook_relay.h. */
int hook_call_relay(struct call *call);
