#include "supervisor/core/serial_jobs.h"

static void advance(struct serial_jobs *lane);

static void finish_first(struct serial_jobs *lane)
{
    struct job *job = lane->first;
    lane->first = job->next;
    job->finish(job);
}

static void do_work(uv_work_t *work)
{
    struct job *job = work->data;
    job->work(job);
}

static void after_work(uv_work_t *work, int status)
{
    struct serial_jobs *lane =
        (struct serial_jobs *)((char *)work - offsetof(struct serial_jobs, work));
    finish_first(lane);
    advance(lane);
}

static void advance(struct serial_jobs *lane)
{
    lane->running = true;
    while (lane->first) {
        if (!lane->first->prepare || lane->first->prepare(lane->first)) {
            lane->work.data = lane->first;
            uv_queue_work(lane->loop, &lane->work, do_work, after_work);
            return;
        }
        finish_first(lane);
    }
    lane->running = false;
}

void serial_jobs_add(struct serial_jobs *lane, struct job *job)
{
    job->next = NULL;
    if (lane->first)
        lane->last->next = job;
    else
        lane->first = job;
    lane->last = job;
    if (!lane->running)
        advance(lane);
}
