#include "supervisor/control/lane.h"

static void advance(struct lane *lane);

static void finish_first(struct lane *lane)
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
    struct lane *lane = (struct lane *)((char *)work - offsetof(struct lane, work));
    finish_first(lane);
    advance(lane);
}

static void advance(struct lane *lane)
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

void lane_add(struct lane *lane, struct job *job)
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
