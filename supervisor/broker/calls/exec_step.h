/* exec_step.h - puts a program that is about to start into its step. */
#pragma once

#include "supervisor/broker/serve/call.h"

/* Whether exec_step_assign may want the new program's environment. */
bool exec_step_needs_environment(struct call *call);

/* Before the exec is decided, so that its record and its question have the step too. A process
 * keeps the step even if the exec is refused. It also sets the command's is_hook. */
void exec_step_assign(struct call *call, struct command *command,
                      const struct string_list *environment);
