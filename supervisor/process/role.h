/* role.h - which of a run's processes are its agent, and which are commands. Any thread.
 *
 * Parent ids cannot tell: an orphan is adopted, and CLONE_PARENT makes a sibling. So the role is
 * kept in the hard RLIMIT_LOCKS, which Linux has not enforced since 2.4. Every fork and exec
 * inherits it, nothing in a run can raise it, and the broker lets no process set it. A role can
 * therefore only go from launcher to agent, and from agent to command. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#define ROLE_RESOURCE RLIMIT_LOCKS

/* A process may look into those of its own role or a lower one. */
enum role {
    ROLE_COMMAND,  /* started by the agent; in a run with no agent, every process */
    ROLE_LAUNCHER, /* neither the agent nor descended from it, such as npx or a shell */
    ROLE_AGENT,
};

/* For a run that has an agent. Returns a role, or -errno. */
int role_read(pid_t thread);

/* Makes a launcher the agent, or the agent a command. */
int role_set(pid_t process, enum role role);

/* Makes the agent a command that is one of its hooks. Each hook gets a limit of its own, which its
 * descendants inherit. */
int role_set_hook(pid_t process);

/* Whether the thread belongs to a hook that the other thread is no part of. */
bool role_is_other_hook(pid_t thread, pid_t other);
