/* serial_jobs.h - jobs that may block, done off the loop one at a time and in order. Loop thread
 * only. */
#pragma once

#include <stdbool.h>
#include <uv.h>

/* The first member of whatever its steps need. */
struct job {
    /* On the loop, when its turn comes; false skips the work. May be NULL. */
    bool (*prepare)(struct job *job);
    void (*work)(struct job *job);   /* on another thread */
    void (*finish)(struct job *job); /* on the loop; it frees the job */
    struct job *next;
};

/* Zeroed but for the loop, it is empty. */
struct serial_jobs {
    uv_loop_t *loop;
    uv_work_t work;
    struct job *first;
    struct job *last;
    bool running;
};

/* The job may be finished before this returns. */
void serial_jobs_add(struct serial_jobs *jobs, struct job *job);
