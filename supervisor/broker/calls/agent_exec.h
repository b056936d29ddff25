/* agent_exec.h - changes a process's role at an exec, and with it the keys in its environment.
 *
 * A launcher becomes the agent by starting the program that an `agent` line names, from a file that
 * the run could not have written. What the agent starts becomes a command, unless it only hands on
 * to its own real program, as a wrapper does. A launcher has placeholders for the keys, the agent
 * has their values, and a command has nothing of them. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* For an exec that is about to be judged. Sets the command's agent_file if it is to be the agent.
 * Fails if the program could not be kept from the agent's keys. */
int agent_exec_prepare(struct call *call, const struct call_file *program, const char *invoked,
                       struct command *command);

/* The tracer's after_exec, for a broker. */
void agent_exec_finish(pid_t pid, void *data);

/* Whether a command would change the agent's files, where a package runner has put them in a folder
 * of the run's own. */
bool agent_exec_is_tampering(const struct call *call, const struct request *request);

/* Refuses, with -EACCES, a change to what an agent loads from the private cache, unless that agent
 * makes it. */
int agent_exec_guard_cache(struct call *call, const struct request *request);

/* Whether binding that port would open a debugger's way into the agent or a launcher. Node does so
 * on SIGUSR1, which any command can send. */
bool agent_exec_opens_inspector(const struct call *call, uint16_t port);
