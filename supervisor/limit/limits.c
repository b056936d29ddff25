#include "supervisor/limit/limits.h"

#include "share/base/memory.h"
#include "supervisor/limit/monitor.h"
#include "supervisor/process/proc_scan.h"

#include <sys/resource.h>

static const char *const without_cgroup[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = "the supervisor's monitor, which kills the largest process",
    [LIMIT_PROCESSES] = "the supervisor, which admits each new process and thread",
    [LIMIT_CPU] = "the supervisor's monitor, which pauses the run for moments",
    [LIMIT_TIME] = "the supervisor's timer",
    [LIMIT_DISK] = "an rlimit on each file, and the supervisor's monitor on their sum",
    [LIMIT_BANDWIDTH] = "the supervisor's relay",
    [LIMIT_JOURNAL] = "the undo journal",
};

static void plan_cgroup(struct cgroup *cgroup, const struct settings *settings)
{
    AUTO_FREE char *own = cgroup_own_folder();
    cgroup_plan(cgroup, own, settings->limits);
}

void limits_describe(const struct settings *settings, struct string_list *lines)
{
    AUTO(cgroup_release) struct cgroup cgroup;
    plan_cgroup(&cgroup, settings);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!settings->limits[limit])
            continue;
        AUTO_FREE char *line = limit_line(limit, settings->limits[limit]);
        if (cgroup.enforces[limit])
            string_list_give(lines,
                             string_format("%s: by a cgroup under %s", line, cgroup.parent_path));
        else
            string_list_give(lines, string_format("%s: by %s", line, without_cgroup[limit]));
    }
}

bool limits_trap_forks(const struct settings *settings)
{
    if (!settings->limits[LIMIT_PROCESSES])
        return false;
    AUTO(cgroup_release) struct cgroup cgroup;
    plan_cgroup(&cgroup, settings);
    return !cgroup.enforces[LIMIT_PROCESSES];
}

static int limit_file_size(pid_t command, rlim_t max, struct error *error)
{
    struct rlimit size;
    if (prlimit(command, RLIMIT_FSIZE, NULL, &size) == 0) {
        size.rlim_cur = size.rlim_cur < max ? size.rlim_cur : max;
        size.rlim_max = size.rlim_max < max ? size.rlim_max : max;
        if (prlimit(command, RLIMIT_FSIZE, &size, NULL) == 0)
            return 0;
    }
    return error_errno(error, errno, "cannot set limit disk");
}

static int confine(struct limits *limits, const struct settings *settings, struct error *error)
{
    pid_t init = limits->sandbox->init;
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(init, &scan);
    if (scan.count != 1)
        return error_message(error, ESRCH,
                             "cannot set the limits: /proc does not show the command");
    pid_t command = scan.items[0].pid;

    /* Init stays outside, where neither the count nor the OOM killer reaches it. */
    plan_cgroup(&limits->cgroup, settings);
    int result =
        limits->cgroup.parent_path ? cgroup_enter(&limits->cgroup, limits->max, command, error) : 0;
    if (result < 0)
        return error_prefix(error, result, "cannot set the limits");
    if (limits->max[LIMIT_PROCESSES] && !limits->cgroup.enforces[LIMIT_PROCESSES])
        limits->process_count = process_count_new(init, limits->max[LIMIT_PROCESSES]);
    if (!limits->max[LIMIT_DISK])
        return 0;
    limits->disk = disk_new();
    return limit_file_size(command, (rlim_t)limits->max[LIMIT_DISK], error);
}

int limits_apply(const struct settings *settings, struct sandbox *sandbox, struct pause *pause,
                 const struct notices *notices, struct limits **applied, struct error *error)
{
    const int64_t *max = settings->limits;
    if (!max[LIMIT_MEMORY] && !max[LIMIT_PROCESSES] && !max[LIMIT_CPU] && !max[LIMIT_TIME] &&
        !max[LIMIT_DISK])
        return 0;
    struct limits *limits = *applied = memory_new(sizeof *limits);
    *limits = (struct limits){ sandbox, pause, notices, .max = max };
    return sandbox_await_confined(sandbox, error) ?: confine(limits, settings, error);
}

int limits_join(struct limits *limits, pid_t command, struct error *error)
{
    if (!limits)
        return 0;
    int result = limits->cgroup.path ? cgroup_add(&limits->cgroup, command, error) : 0;
    if (result < 0)
        return error_prefix(error, result, "cannot set the limits");
    rlim_t disk = (rlim_t)limits->max[LIMIT_DISK];
    return disk ? limit_file_size(command, disk, error) : 0;
}

int limits_start(struct limits *limits, struct error *error)
{
    return limits ? monitor_start(limits, error) : 0;
}

/* The rest stays, since a broker thread may still be finishing a call. */
void limits_stop(struct limits *limits)
{
    if (!limits)
        return;
    if (limits->started)
        monitor_stop(limits);
    cgroup_release(&limits->cgroup);
}

int limits_note_write(struct limits *limits, int fd)
{
    if (!limits || !limits->disk)
        return 0;
    if (disk_has_room(limits->disk, limits->max[LIMIT_DISK]))
        return disk_track(limits->disk, fd);
    monitor_report(limits, LIMIT_DISK);
    return -EDQUOT;
}

void limits_note_unlink(struct limits *limits, const struct stat *info)
{
    if (limits && limits->disk && info->st_nlink == 1)
        disk_note_deletion(limits->disk, info);
}

int limits_admit_process(struct limits *limits, pid_t thread)
{
    if (!limits || !limits->process_count || process_count_admit(limits->process_count, thread))
        return 0;
    monitor_report(limits, LIMIT_PROCESSES);
    return -EAGAIN;
}
