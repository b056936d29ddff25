/* proc_scan.h - all of a run's processes as /proc shows them now. Any thread. */
#pragma once

#include "share/base/cleanup.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_stat {
    pid_t pid;
    pid_t parent;
    char state;
    unsigned threads;
    uint64_t cpu_ms;  /* with that of its reaped children */
    uint64_t memory;  /* resident bytes */
    uint64_t started; /* clock ticks since boot; tells it from a later process with its pid */
    char name[16];    /* chosen by the process */
};

struct proc_scan {
    struct proc_stat *items; /* parents first */
    size_t count;
};

#define AUTO_PROC_SCAN AUTO(proc_scan_release)

/* Every descendant of ancestor, without itself. One that is born or orphaned meanwhile may be
 * missed. */
void proc_scan_descendants(pid_t ancestor, struct proc_scan *scan);
void proc_scan_release(struct proc_scan *scan);

void proc_scan_add(struct proc_scan *scan, const struct proc_stat *process);

/* One process, or the state of one thread; false if it is gone. */
bool proc_stat_read(pid_t pid, struct proc_stat *process);

/* The ids of a process's threads. The caller frees the array. */
size_t proc_scan_threads(pid_t pid, pid_t **threads);

/* Signals that very process, never a later one with its pid; false if it is gone. */
bool proc_scan_signal(const struct proc_stat *process, int signal);

struct proc_totals {
    unsigned processes; /* without zombies */
    unsigned threads;   /* with them, as the kernel's own limits count */
    uint64_t cpu_ms;    /* with that of the processes that ancestor has reaped */
    uint64_t memory;
};

struct proc_totals proc_scan_total(pid_t ancestor, const struct proc_scan *scan);
