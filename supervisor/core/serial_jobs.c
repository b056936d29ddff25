#include "supervisor/core/serial_jobs.h"

static void advance(struct serial_jobs *jobs);

static void finish_first(struct serial_jobs *jobs)
{
    struct job *job = jobs->first;
    jobs->first = job->next;
    job->finish(job);
}

static void do_work(uv_work_t *work)
{
    struct job *job = work->data;
    job->work(job);
}

static void after_work(uv_work_t *work, int status)
{
    struct serial_jobs *jobs =
        (struct serial_jobs *)((char *)work - offsetof(struct serial_jobs, work));
    finish_first(jobs);
    advance(jobs);
}

static void advance(struct serial_jobs *jobs)
{
    jobs->running = true;
    while (jobs->first) {
        if (!jobs->first->prepare || jobs->first->prepare(jobs->first)) {
            jobs->work.data = jobs->first;
            uv_queue_work(jobs->loop, &jobs->work, do_work, after_work);
            return;
        }
        finish_first(jobs);
    }
    jobs->running = false;
}

void serial_jobs_add(struct serial_jobs *jobs, struct job *job)
{
    job->next = NULL;
    if (jobs->first)
        jobs->last->next = job;
    else
        jobs->first = job;
    jobs->last = job;
    if (!jobs->running)
        advance(jobs);
}
