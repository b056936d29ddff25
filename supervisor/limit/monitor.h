/* monitor.h - the supervisor's own watch over a run's limits, on a thread of its own. */
#pragma once

#include "supervisor/limit/cgroup.h"
#include "supervisor/limit/disk_usage.h"
#include "supervisor/limit/process_count.h"

#include <semaphore.h>
#include <stdatomic.h>

struct limits {
    struct sandbox *sandbox;
    struct pause *pause;
    const struct notices *notices;
    const int64_t *most; /* by enum limit */
    struct cgroup cgroup;
    struct process_count *process_count; /* NULL unless forks are trapped */
    struct disk_usage *disk;             /* NULL without that limit */
    atomic_llong told_ms[LIMIT_COUNT];

    /* For the monitor's thread alone. */
    bool started;
    pthread_t thread;
    sem_t stop;
    int64_t started_ms;
    bool ending;
    bool growing; /* what the last check measured is growing, so there is no time to rest */
    uint64_t resident;
    int64_t cgroup_times[LIMIT_COUNT];
    int64_t cpu_at_ms;
    uint64_t cpu_ms;
    int64_t cpu_debt_us;
    int64_t disk_growth;
    int64_t disk_when_full; /* 0 while there is room */
};

int monitor_start(struct limits *limits, struct error *error);
void monitor_stop(struct limits *limits);

/* "limit memory 4G". The caller frees it. */
char *limit_line(enum limit limit, int64_t value);

/* Announces that a limit was reached, unless that was said a short while ago. Any thread. */
void monitor_report(struct limits *limits, enum limit limit);
