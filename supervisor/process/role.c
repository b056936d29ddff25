#include "supervisor/process/role.h"

#include <errno.h>
#include <stddef.h>

/* How far each role's limit lies below the supervisor's own, with which the run starts. */
enum { BELOW_FOR_AGENT = 1, BELOW_FOR_COMMAND = 2 };

int role_read(pid_t thread)
{
    struct rlimit own, its;
    if (getrlimit(ROLE_RESOURCE, &own) < 0 || prlimit(thread, ROLE_RESOURCE, NULL, &its) < 0)
        return -errno;
    if (its.rlim_max == own.rlim_max)
        return ROLE_LAUNCHER;
    return its.rlim_max == own.rlim_max - BELOW_FOR_AGENT ? ROLE_AGENT : ROLE_COMMAND;
}

int role_set(pid_t process, enum role role)
{
    struct rlimit own;
    if (getrlimit(ROLE_RESOURCE, &own) < 0 || own.rlim_max < BELOW_FOR_COMMAND)
        return -ERANGE;
    rlim_t limit = own.rlim_max - (role == ROLE_AGENT ? BELOW_FOR_AGENT : BELOW_FOR_COMMAND);
    return prlimit(process, ROLE_RESOURCE, &(struct rlimit){ limit, limit }, NULL) < 0 ? -errno : 0;
}

int role_set_hook(pid_t process)
{
    struct rlimit own;
    if (getrlimit(ROLE_RESOURCE, &own) < 0 || own.rlim_max <= BELOW_FOR_COMMAND)
        return -ERANGE;
    rlim_t limit = (rlim_t)process % (own.rlim_max - BELOW_FOR_COMMAND);
    return prlimit(process, ROLE_RESOURCE, &(struct rlimit){ limit, limit }, NULL) < 0 ? -errno : 0;
}

bool role_is_other_hook(pid_t thread, pid_t other)
{
    struct rlimit own, its, others;
    if (getrlimit(ROLE_RESOURCE, &own) < 0 || prlimit(thread, ROLE_RESOURCE, NULL, &its) < 0 ||
        prlimit(other, ROLE_RESOURCE, NULL, &others) < 0)
        return true;
    return own.rlim_max - its.rlim_max > BELOW_FOR_COMMAND && its.rlim_max != others.rlim_max;
}
