#include "tui/hub/history_tail.h"

#include "share/base/memory.h"
#include "tui/hub/hub_query.h"

enum { MAX_ROWS = 40, MIN_INTERVAL_MS = 100, POLL_MS = 2000 };

struct history_tail {
    struct job job;
    struct hub *hub;
    uv_poll_t changed;
    uv_timer_t due;
    int watch_fd;
    bool watching;
    bool busy;
    bool stale; /* the history changed while it was being read */

    /* The worker's thread owns these while busy is set. */
    int64_t newest_id;
    struct json_object *rows;
    int result;
    struct error error;
};

static void read_rows(struct job *job)
{
    struct history_tail *tail = (struct history_tail *)job;
    struct db_worker *worker = &tail->hub->workers[WORKER_ACTIVITY];
    tail->result = db_worker_open(worker, &tail->error);
    if (tail->result < 0)
        return;
    if (tail->watch_fd < 0)
        tail->watch_fd = audit_watch(worker->audit, &tail->error);
    if (tail->watch_fd == -ETXTBSY) {
        tail->result = tail->watch_fd;
        return;
    }
    int64_t newest_id = audit_newest_id(worker->audit, &tail->error);
    if (newest_id <= tail->newest_id) {
        tail->result = newest_id < 0 ? (int)newest_id : 0;
        return;
    }
    struct audit_filter filter = {
        .notable = true,
        .after_id = tail->newest_id,
        .before_id = newest_id + 1,
        .backwards = true,
        .limit = MAX_ROWS,
    };
    tail->rows = json_object_new_array();
    tail->result =
        audit_query(worker->audit, &filter, hub_query_add_brief, tail->rows, &tail->error);
    tail->newest_id = newest_id;
}

static void on_due(uv_timer_t *timer)
{
    struct history_tail *tail = timer->data;
    if (tail->hub->congested) {
        uv_timer_start(timer, on_due, POLL_MS, 0);
        return;
    }
    tail->busy = true;
    tail->stale = false;
    serial_jobs_add(&tail->hub->workers[WORKER_ACTIVITY].jobs, &tail->job);
}

static void on_changed(uv_poll_t *poll, int status, int events)
{
    struct history_tail *tail = poll->data;
    char ignored[4096];
    while (read(tail->watch_fd, ignored, sizeof ignored) > 0)
        continue;
    tail->stale = true;
    if (!tail->busy && !uv_is_active((uv_handle_t *)&tail->due))
        uv_timer_start(&tail->due, on_due, MIN_INTERVAL_MS, 0);
}

static void send_rows(struct job *job)
{
    struct history_tail *tail = (struct history_tail *)job;
    tail->busy = false;
    if (tail->rows || tail->result < 0 || !tail->watching) {
        AUTO_JSON struct json_object *event = hub_event("activity");
        json_object_object_add(event, "rows", TAKE(tail->rows));
        if (tail->result < 0)
            json_set_text(event, "error", tail->error.message);
        json_lines_send(&tail->hub->client, event);
    }
    if (tail->watch_fd >= 0 && !tail->watching) {
        tail->watching = true;
        uv_poll_init(&tail->hub->loop, &tail->changed, tail->watch_fd);
        uv_poll_start(&tail->changed, UV_READABLE, on_changed);
    }
    if (tail->result < 0 || !tail->watching)
        uv_timer_start(&tail->due, on_due, POLL_MS, 0);
    else if (tail->stale)
        uv_timer_start(&tail->due, on_due, MIN_INTERVAL_MS, 0);
}

void history_tail_start(struct hub *hub)
{
    struct history_tail *tail = memory_new(sizeof *tail);
    tail->job = (struct job){ .work = read_rows, .finish = send_rows };
    tail->hub = hub;
    tail->watch_fd = -1;
    uv_timer_init(&hub->loop, &tail->due);
    tail->due.data = tail->changed.data = tail;
    uv_timer_start(&tail->due, on_due, 0, 0);
}
