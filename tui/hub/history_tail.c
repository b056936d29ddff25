#include "tui/hub/history_tail.h"

#include "audit/undo/git_files.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/hub/followed_runs.h"
#include "tui/hub/hub_query.h"

#include <sys/param.h>

enum { MAX_SCANNED = 2000, MAX_FOLLOWED = 12, MAX_STEPS_A_RUN = 12 };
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
    struct json_object *steps;
    int result;
    struct error error;
};

/* The runs that have new rows in steps, most recent first, and the last such step of each. */
struct active_runs {
    struct {
        int64_t run, step;
    } items[MAX_FOLLOWED];
    size_t count;
};

static int note_active_run(const struct audit_row *row, void *data)
{
    struct active_runs *active = data;
    size_t at = 0;
    while (at < active->count && active->items[at].run != row->run)
        at++;
    if (row->step && at == active->count) {
        active->items[at].run = row->run;
        active->items[active->count++].step = row->step;
    }
    return active->count == MAX_FOLLOWED;
}

static void add_steps(struct history_tail *tail, struct followed_run *followed)
{
    size_t count = effects_count(followed->effects);
    size_t first = MAX(followed->unsent, count - MIN(count, MAX_STEPS_A_RUN));
    for (size_t index = first; index < count; index++) {
        AUTO_JSON struct json_object *step = step_json(
            followed->run, effects_at(followed->effects, index), index, &followed->context);
        json_set_int(step, "run", followed->run->id);
        json_set_text(step, "run_name", followed->run->name);
        if (followed_runs_is_news(&followed->sent_entries, index, step))
            json_object_array_add(tail->steps, TAKE(step));
    }
    followed->unsent = count;
}

static int read_steps(struct history_tail *tail, struct db_worker *worker,
                      struct audit_filter filter)
{
    struct active_runs active = { 0 };
    filter.notable = false;
    filter.details = filter.no_command = true;
    filter.limit = MAX_SCANNED;
    int result = audit_query(worker->audit, &filter, note_active_run, &active, &tail->error);
    tail->steps = json_object_new_array();
    for (size_t i = 0; i < active.count && result >= 0; i++) {
        struct followed_run *followed;
        struct error ignored;
        struct effects_options options = { .first_step =
                                               MAX(active.items[i].step - MAX_STEPS_A_RUN, 0) + 1 };
        if (followed_runs_update(worker, active.items[i].run, options, &followed, &ignored) == 0)
            add_steps(tail, followed);
    }
    followed_runs_keep(worker, MAX_FOLLOWED);
    return MIN(result, 0);
}

/* A row of a step is told as part of it. Of the others, those that are noise are marked too. */
static int add_row(const struct audit_row *row, void *rows)
{
    const struct audit_run run = { .workspace = row->workspace,
                                   .project = row->project,
                                   .home = row->home };
    bool routine =
        row->decision && row->verdict == VERDICT_ALLOW && row->by <= BY_DEFAULT && !row->secret;
    bool declined = row->decision && text_starts(row->rule ?: "", "decline ");
    bool is_housekeeping =
        row->request.kind == KIND_EXEC || (row->by_agent && row->request.kind != KIND_WRITE);
    bool noise =
        routine && row->request.kind == KIND_WRITE &&
        (git_folder_length(row->target) ||
         path_class_is_folded(path_class_of_row(&(struct path_classifier){ &run, 0 }, row)));
    hub_query_add_brief(row, rows);
    json_set_bool(json_object_array_get_idx(rows, json_object_array_length(rows) - 1), "folded",
                  row->step || declined || noise || (routine && is_housekeeping));
    return 0;
}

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
    tail->result = audit_query(worker->audit, &filter, add_row, tail->rows, &tail->error)
                       ?: read_steps(tail, worker, filter);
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
        json_object_object_add(event, "steps", TAKE(tail->steps));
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
