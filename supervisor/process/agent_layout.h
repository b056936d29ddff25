/* agent_layout.h - lets the seccomp filter tell the agent's calls from those of its commands.
 *
 * The agent's readlink calls must be judged (agent_links.h), but its commands inherit its filter,
 * and gcc makes thousands of them for each file. Trapping those would slow a build by a third. All
 * that a filter knows of a caller is the address that the call comes from. On x86-64 the kernel
 * maps libraries just below the room that it leaves for the stack. So the agent is started with no
 * limit on its stack, which puts all its code below COMMAND_CODE_START, and the filter lets a
 * readlink from above that pass. The limit is put back before the agent's first instruction. Any
 * thread. */
#pragma once

#include "supervisor/process/process.h"

/* Only its upper 32 bits are set. It is above any program's own code, and below the libraries of a
 * process with an ordinary limit, however the kernel randomises both. */
#define COMMAND_CODE_START UINT64_C(0x680000000000)

/* Whether this machine and this process's hard limit allow it. If not, every readlink is trapped.
 */
bool agent_layout_is_possible(void);

/* Before an exec that starts the agent. */
void agent_layout_lift_limit(struct process *process);

/* Once any exec has succeeded or failed. */
void agent_layout_restore_limit(struct process *process);

/* For the tracer, in the stop after an exec: whether the new program has the agent's layout. */
bool agent_layout_holds(pid_t process);
