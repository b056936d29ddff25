#include "supervisor/limit/process_count.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/process/proc_scan.h"

#include <pthread.h>
#include <string.h>

enum { LONGEST_FORK_MS = 200, NAP_US = 1000 };

struct headcount {
    pthread_mutex_t lock;
    pid_t ancestor;
    int64_t most;
    int64_t at_most;           /* the last count, and all that were admitted since */
    struct hash_table forking; /* by thread, when it was admitted: its child may not show yet */
};

struct headcount *headcount_new(pid_t ancestor, int64_t most)
{
    struct headcount *headcount = memory_new(sizeof *headcount);
    pthread_mutex_init(&headcount->lock, NULL);
    headcount->ancestor = ancestor;
    headcount->most = headcount->at_most = most;
    return headcount;
}

static void forget_finished_forks(struct headcount *headcount)
{
    int64_t now_ms = clock_steady_ms();
    for (struct hash_cursor at = { 0 }; hash_table_next(&headcount->forking, &at);) {
        pid_t id;
        struct proc_stat thread;
        memcpy(&id, at.key, sizeof id);
        if (now_ms - *(int64_t *)at.value > LONGEST_FORK_MS || !proc_stat_read(id, &thread) ||
            !strchr("RD", thread.state))
            free(hash_table_remove(&headcount->forking, &id, sizeof id));
    }
}

/* A fork that is under way may be in the survey too. Where that decides, it waits for the fork. */
static void count_again(struct headcount *headcount)
{
    for (;; usleep(NAP_US)) {
        forget_finished_forks(headcount);
        AUTO_PROC_SCAN struct proc_scan scan;
        proc_scan_descendants(headcount->ancestor, &scan);
        int64_t seen = proc_scan_total(headcount->ancestor, &scan).threads;
        headcount->at_most = seen + (int64_t)headcount->forking.count;
        if (seen >= headcount->most || headcount->at_most < headcount->most)
            return;
    }
}

bool headcount_admit(struct headcount *headcount, pid_t thread)
{
    pthread_mutex_lock(&headcount->lock);
    free(hash_table_remove(&headcount->forking, &thread, sizeof thread));
    if (headcount->at_most >= headcount->most)
        count_again(headcount);
    bool admitted = headcount->at_most < headcount->most;
    if (admitted) {
        int64_t now_ms = clock_steady_ms();
        headcount->at_most++;
        hash_table_put(&headcount->forking, &thread, sizeof thread,
                       memory_copy(&now_ms, sizeof now_ms));
    }
    pthread_mutex_unlock(&headcount->lock);
    return admitted;
}
