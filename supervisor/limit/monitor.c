#include "supervisor/limit/monitor.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/core/notices.h"
#include "supervisor/limit/memory_usage.h"
#include "supervisor/process/pause.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

enum {
    MIN_INTERVAL_MS = 2,
    MAX_INTERVAL_MS = 250,
    BYTES_PER_MS = 2 << 20, /* how fast a run is assumed to fill memory or a disk */
    SLEEP_FACTOR = 10,      /* sleep this many times as long as a check took, if possible */
    CPU_SLICE_MS = 50,
    CPU_CREDIT_MS = 200,
    MAX_THROTTLE_MS = 1000,
    GROWTH_NOISE = 256 << 10,
    DISK_SLACK = 1 << 20,
    REPEAT_MS = 60000,
    DAY_MS = 24 * 3600 * 1000,
};

static const char *const effects[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = "the kernel killed a process",
    [LIMIT_PROCESSES] = "new processes and threads are refused",
    [LIMIT_CPU] = "the run is being slowed down",
    [LIMIT_DISK] = "no file can be opened for writing until some are deleted",
};

char *limit_line(enum limit limit, int64_t value)
{
    const char *name = limit_name(limit);
    if (limit == LIMIT_PROCESSES)
        return string_format("limit %s %" PRId64, name, value);
    if (limit == LIMIT_CPU)
        return string_format("limit %s %g", name, (double)value / 1000);
    return string_format("limit %s %s", name,
                         (limit == LIMIT_TIME ? duration_label(value) : size_label(value)).text);
}

static void announce(struct limits *limits, enum limit limit, const char *effect)
{
    AUTO_FREE char *line = limit_line(limit, limits->max[limit]);
    AUTO_FREE char *text = string_format("%s was reached: %s", line, effect);
    notices_announce(limits->notices, "limit", text);
}

/* Being slowed down is the usual state of a busy run, so that is said only once. */
void monitor_report(struct limits *limits, enum limit limit)
{
    int64_t now_ms = clock_steady_ms();
    long long reported_ms = limits->reported_ms[limit];
    bool due = !reported_ms || (limit != LIMIT_CPU && now_ms - reported_ms >= REPEAT_MS);
    if (due && atomic_compare_exchange_strong(&limits->reported_ms[limit], &reported_ms, now_ms))
        announce(limits, limit, effects[limit]);
}

static void end_run(struct limits *limits, enum limit limit)
{
    if (limits->ending)
        return;
    limits->ending = true;
    AUTO_FREE char *line = limit_line(limit, limits->max[limit]);
    announce(limits, limit, "the run is ended");
    AUTO_FREE char *why = string_format("stopped by %s", line);
    notices_stop_run(limits->notices, why);
}

/* Returns false if it is told to stop first. */
static bool sleep_unless_stopped(struct limits *limits, int64_t duration_ms)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + duration_ms * 1000000;
    until = (struct timespec){ until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000 };
    if (sem_clockwait(&limits->stop, CLOCK_MONOTONIC, &until) < 0)
        return true;
    sem_post(&limits->stop);
    return false;
}

static void kill_for(struct limits *limits, enum limit limit, const struct proc_stat *process)
{
    if (!proc_scan_signal(process, SIGKILL))
        return;
    AUTO_FREE char *effect = string_format("killed %s (pid %d)", process->name, process->pid);
    announce(limits, limit, effect);
    /* Until its memory is freed, the next check would kill another process. */
    struct proc_stat now;
    for (int waited_ms = 0; waited_ms < MAX_INTERVAL_MS; waited_ms += MIN_INTERVAL_MS)
        if (!proc_stat_read(process->pid, &now) || !now.memory ||
            !sleep_unless_stopped(limits, MIN_INTERVAL_MS))
            break;
}

static int64_t min_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Each check returns how soon it is due again. */

static int64_t check_time(struct limits *limits)
{
    int64_t left_ms = limits->max[LIMIT_TIME] - (clock_steady_ms() - limits->started_ms);
    if (left_ms > 0)
        return left_ms;
    end_run(limits, LIMIT_TIME);
    return DAY_MS;
}

static int64_t check_memory(struct limits *limits)
{
    uint64_t max = (uint64_t)limits->max[LIMIT_MEMORY];
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(limits->sandbox->init, &scan);
    struct memory_usage usage = memory_usage_measure(limits->sandbox, &scan, max);
    limits->growing = usage.resident > limits->resident + GROWTH_NOISE;
    limits->resident = usage.resident;
    if (usage.total <= max)
        return min_of((int64_t)(max - usage.total) / BYTES_PER_MS, MAX_INTERVAL_MS);
    if (usage.files > max) {
        /* Killing a process does not free what temporary files hold. */
        end_run(limits, LIMIT_MEMORY);
        sandbox_signal_all(limits->sandbox, SIGKILL);
    } else if (usage.largest) {
        kill_for(limits, LIMIT_MEMORY, usage.largest);
    }
    return 0;
}

static void kill_writers(struct limits *limits)
{
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(limits->sandbox->init, &scan);
    /* Children first: a shell may hold the file that its command writes. */
    for (size_t i = scan.count; i-- > 0;) {
        if (disk_is_filled_by(limits->disk, scan.items[i].pid)) {
            kill_for(limits, LIMIT_DISK, &scan.items[i]);
            return;
        }
    }
}

static int64_t check_disk(struct limits *limits)
{
    int64_t max = limits->max[LIMIT_DISK], before = limits->disk_growth;
    int64_t growth = limits->disk_growth = disk_measure(limits->disk);
    limits->growing = growth > before + GROWTH_NOISE;
    if (growth < max) {
        limits->disk_when_full = 0;
        return min_of((max - growth) / BYTES_PER_MS, MAX_INTERVAL_MS);
    }
    monitor_report(limits, LIMIT_DISK);
    limits->disk_when_full = limits->disk_when_full ?: growth;
    if (growth <= before || growth <= max + DISK_SLACK)
        return 0;
    kill_writers(limits);
    /* The writer hides its descriptors, or writes through a mapping. */
    if (growth - limits->disk_when_full > max + 64 * DISK_SLACK) {
        end_run(limits, LIMIT_DISK);
        sandbox_signal_all(limits->sandbox, SIGKILL);
    }
    return 0;
}

/* The run is paused for long enough to repay the CPU time that it used beyond its quota. */
static int64_t check_cpu(struct limits *limits)
{

    int64_t us_per_ms = limits->max[LIMIT_CPU], now_ms = clock_steady_ms();
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(limits->sandbox->init, &scan);
    uint64_t cpu_ms = proc_scan_total(limits->sandbox->init, &scan).cpu_ms;
    if (cpu_ms > limits->cpu_ms)
        limits->cpu_debt_us += (int64_t)(cpu_ms - limits->cpu_ms) * 1000;
    limits->cpu_debt_us -= (now_ms - limits->cpu_at_ms) * us_per_ms;
    if (limits->cpu_debt_us < -CPU_CREDIT_MS * us_per_ms)
        limits->cpu_debt_us = -CPU_CREDIT_MS * us_per_ms;
    limits->cpu_ms = cpu_ms;
    limits->cpu_at_ms = now_ms;
    int64_t owed_ms = limits->cpu_debt_us / us_per_ms;
    if (owed_ms < CPU_SLICE_MS)
        return CPU_SLICE_MS;
    monitor_report(limits, LIMIT_CPU);
    pause_begin(limits->pause);
    sleep_unless_stopped(limits, min_of(owed_ms, MAX_THROTTLE_MS));
    pause_end(limits->pause);
    return owed_ms > MAX_THROTTLE_MS ? 0 : CPU_SLICE_MS;
}

static int64_t check_cgroup(struct limits *limits, enum limit limit)
{
    int64_t times = cgroup_times_reached(&limits->cgroup, limit);
    if (times > limits->cgroup_times[limit] && limit == LIMIT_MEMORY)
        announce(limits, limit, effects[limit]);
    else if (times > limits->cgroup_times[limit])
        monitor_report(limits, limit);
    limits->cgroup_times[limit] = times;
    return MAX_INTERVAL_MS;
}

static int64_t (*const checks[LIMIT_COUNT])(struct limits *limits) = {
    [LIMIT_MEMORY] = check_memory,
    [LIMIT_CPU] = check_cpu,
    [LIMIT_TIME] = check_time,
    [LIMIT_DISK] = check_disk,
};

static int64_t own_cpu_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

static int64_t check(struct limits *limits, enum limit limit)
{
    if (limits->cgroup.enforces[limit])
        return check_cgroup(limits, limit);
    if (!limits->max[limit] || !checks[limit])
        return DAY_MS;
    int64_t before_us = own_cpu_us();
    limits->growing = false;
    int64_t due_ms = min_of(checks[limit](limits), DAY_MS);
    int64_t backoff_ms = min_of((own_cpu_us() - before_us) * SLEEP_FACTOR / 1000, MAX_INTERVAL_MS);
    if (limits->growing)
        backoff_ms = 0;
    return due_ms > backoff_ms + MIN_INTERVAL_MS ? due_ms : backoff_ms + MIN_INTERVAL_MS;
}

static void *monitor(void *data)
{
    struct limits *limits = data;
    int64_t due_ms[LIMIT_COUNT] = { 0 };
    for (int64_t sleep_ms = 0; sleep_unless_stopped(limits, sleep_ms > 0 ? sleep_ms : 0);) {
        int64_t next_ms = INT64_MAX;
        for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
            if (due_ms[limit] <= clock_steady_ms()) {
                int64_t later_ms = check(limits, limit);
                due_ms[limit] = clock_steady_ms() + later_ms;
            }
            next_ms = min_of(next_ms, due_ms[limit]);
        }
        sleep_ms = next_ms - clock_steady_ms();
    }
    return NULL;
}

int monitor_start(struct limits *limits, struct error *error)
{
    sigset_t all;
    pthread_attr_t attributes;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    sem_init(&limits->stop, 0, 0);
    limits->started_ms = limits->cpu_at_ms = clock_steady_ms();
    int result = pthread_create(&limits->thread, &attributes, monitor, limits);
    pthread_attr_destroy(&attributes);
    limits->started = result == 0;
    return result ? error_errno(error, result, "cannot start to watch the limits") : 0;
}

/* A limit that ended the run's last command has not been seen yet. */
void monitor_stop(struct limits *limits)
{
    sem_post(&limits->stop);
    pthread_join(limits->thread, NULL);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (limits->cgroup.enforces[limit])
            check_cgroup(limits, limit);
    if (limits->disk && disk_measure(limits->disk) >= limits->max[LIMIT_DISK])
        monitor_report(limits, LIMIT_DISK);
}
