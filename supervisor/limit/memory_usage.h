/* memory_usage.h - how much memory a run holds, where no cgroup counts it. Any thread.  */
#pragma once

#include "supervisor/process/proc_scan.h"
#include "supervisor/sandbox/sandbox.h"

struct memory_usage {
    uint64_t total;
    uint64_t resident; /* the upper bound, always */
    uint64_t files;    /* the part that is in the run's own temporary folders */
    const struct proc_stat *largest;
};

/* The total is only an upper bound while that is within the limit. Beyond it, shared pages count
 * once, and those that a file on a disk backs do not count. */
struct memory_usage memory_usage_measure(const struct sandbox *sandbox,
                                         const struct proc_scan *scan, uint64_t limit);
