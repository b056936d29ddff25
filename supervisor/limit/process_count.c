#include "supervisor/limit/process_count.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/process/proc_scan.h"

#include <pthread.h>
#include <string.h>

enum { MAX_FORK_MS = 200, POLL_US = 1000 };

struct process_count {
    pthread_mutex_t lock;
    pid_t ancestor;
    int64_t max;
    int64_t upper_bound;       /* the last count, and all that were admitted since */
    struct hash_table forking; /* by thread, when it was admitted: its child may not show yet */
};

struct process_count *process_count_new(pid_t ancestor, int64_t max)
{
    struct process_count *process_count = memory_new(sizeof *process_count);
    pthread_mutex_init(&process_count->lock, NULL);
    process_count->ancestor = ancestor;
    process_count->max = process_count->upper_bound = max;
    return process_count;
}

static void forget_finished_forks(struct process_count *process_count)
{
    int64_t now_ms = clock_steady_ms();
    for (struct hash_cursor at = { 0 }; hash_table_next(&process_count->forking, &at);) {
        pid_t id;
        struct proc_stat thread;
        memcpy(&id, at.key, sizeof id);
        if (now_ms - *(int64_t *)at.value > MAX_FORK_MS || !proc_stat_read(id, &thread) ||
            !strchr("RD", thread.state))
            free(hash_table_remove(&process_count->forking, &id, sizeof id));
    }
}

/* A fork that is under way may be in the scan too, and so count twice. If that would change the
 * answer, this waits for the fork. */
static void count_again(struct process_count *process_count)
{
    for (;; usleep(POLL_US)) {
        forget_finished_forks(process_count);
        AUTO_PROC_SCAN struct proc_scan scan;
        proc_scan_descendants(process_count->ancestor, &scan);
        int64_t seen = proc_scan_total(process_count->ancestor, &scan).threads;
        process_count->upper_bound = seen + (int64_t)process_count->forking.count;
        if (seen >= process_count->max || process_count->upper_bound < process_count->max)
            return;
    }
}

bool process_count_admit(struct process_count *process_count, pid_t thread)
{
    pthread_mutex_lock(&process_count->lock);
    free(hash_table_remove(&process_count->forking, &thread, sizeof thread));
    if (process_count->upper_bound >= process_count->max)
        count_again(process_count);
    bool admitted = process_count->upper_bound < process_count->max;
    if (admitted) {
        int64_t now_ms = clock_steady_ms();
        process_count->upper_bound++;
        hash_table_put(&process_count->forking, &thread, sizeof thread,
                       memory_copy(&now_ms, sizeof now_ms));
    }
    pthread_mutex_unlock(&process_count->lock);
    return admitted;
}
