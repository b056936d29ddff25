#include "supervisor/broker/resolve/process_access.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/pidfd.h"
#include "share/base/text.h"
#include "supervisor/process/procfs.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>

/* Until its exec, a command that joins the run is a copy of init, with the agent's keys in its
 * memory. Landlock keeps the run out of it, and so must the broker. */
static bool runs_gatehouse(pid_t process)
{
    AUTO_FREE char *link = string_format("/proc/%d/exe", process);
    struct stat its, own;
    if (stat(link, &its) < 0)
        return errno != ENOENT;
    return stat("/proc/self/exe", &own) < 0 ||
           (its.st_dev == own.st_dev && its.st_ino == own.st_ino);
}

int process_access_check(const struct sandbox_fs *fs, const struct process *caller, pid_t target)
{
    int role = target > 0 ? role_read(target) : -ESRCH;
    if (role < 0)
        return role;
    if (fs->sandbox->has_joined && target != caller->pid && runs_gatehouse(target))
        return -EPERM;
    if (caller->role == ROLE_COMMAND && role_is_other_hook(target, caller->pid))
        return -EPERM;
    return role <= (int)caller->role && procfs_descends(target, fs->sandbox->init) ? 0 : -EPERM;
}

/* The host's id for the PID of /proc/PID/..., 0 if that is gone, or -1 for any other path. */
static pid_t find_owner(const struct lookup *lookup, const char *path)
{
    const struct process *caller = lookup->caller->process;
    pid_t id = text_starts(path, "/proc/") ? (pid_t)strtol(path + strlen("/proc/"), NULL, 10) : 0;
    if (!id || lookup->fs->flat)
        return id ?: -1;
    return id == caller->inner_pid ? caller->pid : sandbox_host_thread(lookup->fs->sandbox, id);
}

static bool is_public(const char *path)
{
    static const char *const names[] = { "cgroup", "children",  "cmdline",       "comm",
                                         "io",     "limits",    "loginuid",      "mountinfo",
                                         "mounts", "oom_score", "oom_score_adj", "smaps_rollup",
                                         "stat",   "statm",     "status",        "wchan" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(path_name(path), names[i]))
            return true;
    return strstr(path, "/net/");
}

bool process_access_is_private(const char *path)
{
    return text_starts(path, "/proc/") && strtol(path + strlen("/proc/"), NULL, 10) &&
           !is_public(path);
}

static bool is_restricted(const struct lookup *lookup)
{
    return lookup->fs->plan->has_agent && !process_is_agent(lookup->caller->process);
}

bool process_access_denies_file(const struct lookup *lookup, const char *path, bool writing)
{
    const struct process *caller = lookup->caller->process;
    bool restricted = is_restricted(lookup);
    if ((!restricted && !lookup->fs->sandbox->has_joined) || (!writing && is_public(path)))
        return false;
    pid_t owner = find_owner(lookup, path);
    if (owner < 0 || owner == caller->pid)
        return false;
    return restricted ? process_access_check(lookup->fs, caller, owner) < 0 : runs_gatehouse(owner);
}

/* The flags of that descriptor of the process's, if it is that file; else -1. */
static int flags_in(pid_t thread, int number, const struct stat *file)
{
    struct thread_status status;
    AUTO_FD int pidfd = procfs_status(thread, &status) < 0 ? -1 : pidfd_open(status.process, 0);
    AUTO_FD int fd = pidfd_getfd(pidfd, number, 0);
    struct stat info;
    if (fstat(fd, &info) < 0 || info.st_dev != file->st_dev || info.st_ino != file->st_ino)
        return -1;
    return fcntl(fd, F_GETFL);
}

bool process_access_denies_nameless(const struct lookup *lookup, const char *links,
                                    const char *name, const struct resolved *at)
{
    bool nameless = at->anonymous || (!at->info.st_nlink && !S_ISDIR(at->info.st_mode));
    if (!nameless || !is_restricted(lookup) || text_equal(name, "exe"))
        return false;
    int flags = at->held;
    if (flags < 0 && links)
        flags = flags_in(find_owner(lookup, links), (int)strtol(name, NULL, 10), &at->info);
    return flags < 0 || (flags & O_PATH);
}
