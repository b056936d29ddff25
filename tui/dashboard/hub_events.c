#include "tui/dashboard/hub_events.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/dashboard/views/events_view.h"
#include "tui/dashboard/views/history_rows.h"
#include "tui/dashboard/views/history_view.h"
#include "tui/dashboard/views/runs_view.h"

#include <sys/param.h>

enum { MAX_STEPS_AN_EVENT = 200, MAX_RUNS_TO_REVIEW = 200 };

static void on_request(struct dashboard *dashboard, struct known_run *run,
                       const struct json_lines_line *line)
{
    /* Requests that were already waiting arrive run by run, so at first they are sorted by age. */
    bool opening = state_is_opening(dashboard);
    struct queued_request *entry = requests_add(&dashboard->requests, run, line, opening);
    if (!entry)
        return;
    if (opening)
        dashboard->queue.cursor = dashboard->queue.cursor_group = 0;
    queue_cursor_arrive(&dashboard->queue, entry, dashboard->now_ms);
}

static void on_count(struct dashboard *dashboard, struct known_run *run,
                     const struct json_lines_line *line)
{
    struct queued_request *entry =
        requests_find(&dashboard->requests, run, json_get_int(line->message, "id"));
    if (entry)
        entry->count = label_count(line->message, "count");
}

static void on_gone(struct dashboard *dashboard, struct known_run *run,
                    const struct json_lines_line *line)
{
    struct queued_request *entry =
        requests_find(&dashboard->requests, run, json_get_int(line->message, "id"));
    if (entry)
        requests_remove(&dashboard->requests, entry);
}

static void on_notice(struct dashboard *dashboard, struct known_run *run,
                      const struct json_lines_line *line)
{
    free(run->notice);
    run->notice = label_field(line->message, "text");
    bool limit = text_equal(json_get_name(line->message, "op"), "limit");
    state_flash(dashboard, limit ? STYLE_ALARM : STYLE_WARN, "%s: %s", run->label, run->notice);
}

static void end_run(struct dashboard *dashboard, struct known_run *run, int64_t status)
{
    requests_remove_run(&dashboard->requests, run);
    known_runs_end(run, status);
    hub_link_forget_run(run->link, run->id);
}

static void on_end(struct dashboard *dashboard, struct known_run *run,
                   const struct json_lines_line *line)
{
    end_run(dashboard, run, label_count(line->message, "status"));
}

static void on_lost(struct dashboard *dashboard, struct known_run *run,
                    const struct json_lines_line *line)
{
    end_run(dashboard, run, -1);
}

static const struct {
    const char *name;
    void (*handle)(struct dashboard *dashboard, struct known_run *run,
                   const struct json_lines_line *line);
} run_events[] = {
    { "request", on_request }, { "count", on_count }, { "gone", on_gone },
    { "notice", on_notice },   { "end", on_end },     { "lost", on_lost },
};

static void remove_activity(struct dashboard *dashboard, size_t index)
{
    struct activity_row *rows = dashboard->activity;
    state_release_activity(&rows[index]);
    memmove(rows + index, rows + index + 1, (--dashboard->activity_count - index) * sizeof *rows);
}

static void keep_activity(struct dashboard *dashboard, struct activity_row row)
{
    struct activity_row *rows = dashboard->activity;
    if (dashboard->activity_count == ACTIVITY_ROWS)
        remove_activity(dashboard, 0);
    size_t at = dashboard->activity_count++;
    for (; at && rows[at - 1].time_ms > row.time_ms; at--)
        rows[at] = rows[at - 1];
    rows[at] = row;
}

/* A step comes again whenever it has done more. */
static void keep_step(struct dashboard *dashboard, struct hub_link *link, struct json_object *entry)
{
    struct activity_row row = { link, .step = run_step_row_read(link, entry),
                                .run = label_count(entry, "run"),
                                .run_name = label_field(entry, "run_name") };
    row.time_ms = row.step.started_ms;
    for (struct activity_row *old = dashboard->activity;
         old < dashboard->activity + dashboard->activity_count; old++) {
        if (old->link == link && !old->row && old->run == row.run &&
            old->step.number == row.step.number) {
            state_release_activity(old);
            *old = row;
            return;
        }
    }
    keep_activity(dashboard, row);
}

static void forget_activity(struct dashboard *dashboard, const struct hub_link *link)
{
    for (size_t i = dashboard->activity_count; i--;)
        if (dashboard->activity[i].link == link)
            remove_activity(dashboard, i);
}

static void take_activity_row(struct dashboard *dashboard, struct hub_link *link,
                              struct json_object *row)
{
    const char *kind = json_get_name(row, "kind");
    struct known_run *run = known_runs_find(&dashboard->runs, link, json_get_int(row, "run"));
    if (!json_get_bool(row, "folded") && !text_equal(json_get_name(row, "target"), "/dev/null"))
        keep_activity(dashboard,
                      (struct activity_row){ link, history_rows_copy(row),
                                             .time_ms = hub_link_time(link, row, "time_ms") });
    if (text_equal(kind, "run"))
        history_view_runs_changed(dashboard, link);
    /* It may have been undone. */
    if (run && run->ended_ms)
        run->summary_version = 0;
    if (run && run->ended_ms && text_equal(kind, "note") &&
        text_equal(json_get_name(row, "op"), "reviewed"))
        known_runs_remove(&dashboard->runs, run);
}

static void on_activity(struct dashboard *dashboard, struct hub_link *link,
                        struct json_object *event)
{
    free(link->audit_error);
    link->audit_error = json_get_name(event, "error") ? label_field(event, "error") : NULL;
    link->history_version++;
    bool recount = false;
    for (size_t i = MIN(label_length(event, "rows"), ACTIVITY_ROWS); i--;) {
        struct json_object *row = label_item(event, "rows", i);
        take_activity_row(dashboard, link, row);
        recount |= text_equal(json_get_name(row, "by"), "timeout") ||
                   text_equal(json_get_name(row, "by"), "withdrawn") ||
                   (link->missed && text_equal(json_get_name(row, "kind"), "rule"));
    }
    for (size_t i = 0; i < MIN(label_length(event, "steps"), MAX_STEPS_AN_EVENT); i++)
        keep_step(dashboard, link, label_item(event, "steps", i));
    if (recount)
        state_count_missed(link);
    events_view_grew(dashboard, link);
}

static void on_runs_to_review(struct dashboard *dashboard, const struct hub_call *call,
                              struct json_object *reply)
{
    for (size_t i = MIN(label_length(reply, "runs"), MAX_RUNS_TO_REVIEW); i--;)
        known_runs_add_ended(&dashboard->runs, call->link, label_item(reply, "runs", i));
}

static void list_runs_to_review(struct hub_link *link)
{
    struct json_object *message = hub_link_message("runs");
    json_set_bool(message, "to_review", true);
    hub_link_call(link, message, (struct hub_call){ .replied = on_runs_to_review });
}

static void on_event(struct dashboard *dashboard, struct hub_link *link,
                     const struct json_lines_line *line)
{
    const char *name = json_get_name(line->message, "event");
    int64_t id = json_get_int(line->message, "from");
    if (text_equal(name, "activity")) {
        on_activity(dashboard, link, line->message);
    } else if (text_equal(name, "status") && id > 0) {
        known_runs_update(&dashboard->runs, link, id,
                          json_get(line->message, "run", json_type_object));
    } else if (!line->message) {
        state_flash(dashboard, STYLE_ALARM, "Skipped a malformed or oversized message from %s",
                    link->name);
    }
    struct known_run *run = known_runs_find(&dashboard->runs, link, id);
    for (size_t i = 0; run && !run->ended_ms && i < COUNT_OF(run_events); i++)
        if (text_equal(run_events[i].name, name))
            run_events[i].handle(dashboard, run, line);
}

static void on_changed(struct dashboard *dashboard, struct hub_link *link)
{
    if (link->state == LINK_UP) {
        forget_activity(dashboard, link);
        state_count_missed(link);
        list_runs_to_review(link);
        link->history_version++;
        dashboard->timeline.begun &= dashboard->timeline.link != link;
        const struct dashboard_view *front = state_front(dashboard);
        if (state_shown_machine(dashboard) == link && front != &runs_view && front->enter &&
            !dashboard->dialog)
            front->enter(dashboard);
        return;
    }
    link->missed = 0;
    for (size_t i = 0; i < dashboard->runs.count; i++)
        if (dashboard->runs.items[i]->link == link && !dashboard->runs.items[i]->ended_ms)
            end_run(dashboard, dashboard->runs.items[i], -1);
}

const struct hub_link_handlers hub_events_handlers = { on_event, on_changed };
