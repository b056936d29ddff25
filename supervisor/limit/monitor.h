/* monitor.h - the thread that measures a run and enforces the limits that the kernel does not. */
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
    const int64_t *max; /* by enum limit */
    struct cgroup cgroup;
    struct process_count *process_count; /* NULL unless forks are trapped */
    struct disk_usage *disk;             /* NULL without that limit */
    atomic_llong reported_ms[LIMIT_COUNT];

    /* For the monitor's thread alone. */
    bool started;
    pthread_t thread;
    sem_t stop;
    int64_t started_ms;
    bool ending;
    bool growing; /* the last check saw usage grow, so the next must not back off */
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
