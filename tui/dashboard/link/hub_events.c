#include "tui/dashboard/link/hub_events.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/dashboard/views/history_rows.h"
#include "tui/dashboard/views/view_history.h"

#include <sys/param.h>

static void on_request(struct board *board, struct known_run *run,
                       const struct json_lines_line *line)
{
    /* What waited before the dashboard opened comes run by run, and not oldest first. */
    bool opening = board_is_opening(board);
    struct entry *entry = inbox_add(&board->inbox, run, line, opening);
    if (!entry)
        return;
    if (opening)
        board->lineup.cursor = board->lineup.cursor_group = 0;
    lineup_arrive(&board->lineup, entry, board->now_ms);
}

static void on_count(struct board *board, struct known_run *run, const struct json_lines_line *line)
{
    struct entry *entry = inbox_find(&board->inbox, run, json_get_int(line->message, "id"));
    if (entry)
        entry->count = label_count(line->message, "count");
}

static void on_gone(struct board *board, struct known_run *run, const struct json_lines_line *line)
{
    struct entry *entry = inbox_find(&board->inbox, run, json_get_int(line->message, "id"));
    if (entry)
        inbox_remove(&board->inbox, entry);
}

static void on_notice(struct board *board, struct known_run *run,
                      const struct json_lines_line *line)
{
    free(run->notice);
    run->notice = label_field(line->message, "text");
    bool limit = text_equal(json_get_name(line->message, "op"), "limit");
    board_flash(board, limit ? STYLE_ALARM : STYLE_WARN, "%s: %s", run->label, run->notice);
}

static void end_run(struct board *board, struct known_run *run, int64_t status)
{
    inbox_remove_run(&board->inbox, run);
    roster_end(run, status);
    host_forget_run(run->host, run->id);
}

static void on_end(struct board *board, struct known_run *run, const struct json_lines_line *line)
{
    end_run(board, run, label_count(line->message, "status"));
}

static void on_lost(struct board *board, struct known_run *run, const struct json_lines_line *line)
{
    end_run(board, run, -1);
}

static const struct {
    const char *name;
    void (*handle)(struct board *board, struct known_run *run, const struct json_lines_line *line);
} run_events[] = {
    { "request", on_request }, { "count", on_count }, { "gone", on_gone },
    { "notice", on_notice },   { "end", on_end },     { "lost", on_lost },
};

static void keep_activity(struct board *board, struct host *host, struct json_object *row)
{
    struct activity_row *rows = board->activity;
    if (board->activity_count == ACTIVITY_ROWS) {
        json_object_put(rows[0].row);
        memmove(rows, rows + 1, --board->activity_count * sizeof *rows);
    }
    int64_t time_ms = host_time(host, row, "time_ms");
    size_t at = board->activity_count++;
    for (; at && host_time(rows[at - 1].host, rows[at - 1].row, "time_ms") > time_ms; at--)
        rows[at] = rows[at - 1];
    rows[at] = (struct activity_row){ host, ledger_keep(row) };
}

static void forget_activity(struct board *board, const struct host *host)
{
    size_t kept = 0;
    for (size_t i = 0; i < board->activity_count; i++)
        if (board->activity[i].host == host)
            json_object_put(board->activity[i].row);
        else
            board->activity[kept++] = board->activity[i];
    board->activity_count = kept;
}

static void on_missed_counted(struct board *board, const struct call *call,
                              struct json_object *reply)
{
    call->host->missed = label_count(reply, "count");
}

void news_count_missed(struct host *host)
{
    /* With one being counted and one behind it, a third could find nothing newer. */
    int asked = 0;
    for (const struct call *call = host->calls; call; call = call->next)
        if (call->replied == on_missed_counted && ++asked == 2)
            return;
    host_call(host, host_message("count_missed"), (struct call){ .replied = on_missed_counted });
}

static void on_activity(struct board *board, struct host *host, struct json_object *event)
{
    free(host->audit_trouble);
    host->audit_trouble = json_get_name(event, "error") ? label_field(event, "error") : NULL;
    bool recount = false;
    for (size_t i = MIN(label_length(event, "rows"), ACTIVITY_ROWS); i--;) {
        struct json_object *row = label_item(event, "rows", i);
        if (!text_equal(json_get_name(row, "target"), "/dev/null"))
            keep_activity(board, host, row);
        recount |= text_equal(json_get_name(row, "by"), "timeout") ||
                   (host->missed && text_equal(json_get_name(row, "kind"), "rule"));
    }
    if (recount)
        news_count_missed(host);
    history_view_grew(board, host);
}

static void on_event(struct board *board, struct host *host, const struct json_lines_line *line)
{
    const char *name = json_get_name(line->message, "event");
    int64_t id = json_get_int(line->message, "from");
    if (text_equal(name, "activity")) {
        on_activity(board, host, line->message);
    } else if (text_equal(name, "status") && id > 0) {
        roster_update(&board->roster, host, id, json_get(line->message, "run", json_type_object));
    } else if (!line->message) {
        board_flash(board, STYLE_ALARM, "Skipped a malformed or oversized message from %s",
                    host->name);
    }
    struct known_run *run = roster_find(&board->roster, host, id);
    for (size_t i = 0; run && !run->ended_ms && i < COUNT_OF(run_events); i++)
        if (text_equal(run_events[i].name, name))
            run_events[i].handle(board, run, line);
}

static void on_changed(struct board *board, struct host *host)
{
    if (host->state == HOST_UP) {
        forget_activity(board, host);
        news_count_missed(host);
        if (board_machine(board) == host && board->view != &runs_view && !board->dialog)
            board->view->enter(board);
        return;
    }
    host->missed = 0;
    for (size_t i = 0; i < board->roster.count; i++)
        if (board->roster.runs[i]->host == host && !board->roster.runs[i]->ended_ms)
            end_run(board, board->roster.runs[i], -1);
}

const struct host_handlers news_handlers = { on_event, on_changed };

void news_subscribe(struct board *board, bool looking)
{
    for (size_t i = 0; i < board->roster.count; i++) {
        struct known_run *run = board->roster.runs[i];
        bool own = !run->host->command && run->id == board->options->run;
        bool watched = looking && !own, measured = looking && run->on_screen;
        if (run->ended_ms || (run->watched == watched && run->measured == measured))
            continue;
        struct json_object *message = host_message("watch");
        json_set_bool(message, "dashboard", run->watched = watched);
        json_set_bool(message, "usage", run->measured = measured);
        host_call(run->host, message, (struct call){ .run = run->id });
    }
}
