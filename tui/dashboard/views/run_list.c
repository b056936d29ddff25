#include "tui/dashboard/views/run_list.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/dashboard/views/timeline_pane.h"

#include <inttypes.h>
#include <sys/param.h>

enum { STATE_WIDTH = 9, MAX_AGENT_WIDTH = 8, MAX_BRANCH_WIDTH = 20, SUMMARY_PAUSE = 4 };
enum { MEDIUM_COLUMNS = 70, WIDE_COLUMNS = 108, MIN_SUMMARY_AGE_MS = 1000 };

static void draw_state(struct pen *pen, const struct known_run *run)
{
    struct pen cell = { pen->row, pen->column, MIN(pen->column + STATE_WIDTH, pen->end) };
    if (run->to_review)
        pen_text(&cell, STYLE_KEY, "TO REVIEW");
    else if (run->ended_ms && run->status < 0)
        pen_text(&cell, STYLE_WARN, "lost");
    else if (run->ended_ms)
        pen_format(&cell, run->status ? STYLE_BAD : STYLE_DIM, "exit %" PRId64, run->status);
    else if (run->paused)
        pen_text(&cell, STYLE_KEY, "PAUSED");
    else if (run->waiting)
        pen_text(&cell, STYLE_WARN, "NEEDS YOU");
    else
        pen_text(&cell, run->idle ? STYLE_READ : STYLE_GOOD, run->idle ? "idle" : "working");
    pen->column = MIN(cell.end + 1, pen->end);
}

static void draw_figure(struct pen *pen, enum draw_style style, char *figure, int width)
{
    pen_right(pen, style, figure, width);
    free(figure);
}

/* The agent's name, or else the program's. The caller frees it. */
static char *name_program(const struct known_run *run)
{
    AUTO_FREE char *program = memory_copy(run->command, strcspn(run->command, " "));
    return string_copy(*run->agent ? run->agent : path_name(program));
}

static void draw_changes(struct pen *pen, const struct known_run *run, bool wide)
{
    if (run->commits && (wide || !run->files))
        pen_format(pen, STYLE_PLAIN, "%" PRId64 " commit%s%s", run->commits,
                   label_plural(run->commits), run->files ? ", " : "");
    if (run->files)
        pen_format(pen, STYLE_PLAIN, "%" PRId64 " file%s", run->files, label_plural(run->files));
    if (run->added)
        pen_format(pen, STYLE_GOOD, " +%" PRId64, run->added);
    if (run->removed)
        pen_format(pen, STYLE_BAD, " -%" PRId64, run->removed);
}

struct run_columns run_list_columns(const struct dashboard *dashboard, bool ended)
{
    int room = dashboard->screen.columns;
    struct run_columns columns = { .label = known_runs_label_width(&dashboard->runs) };
    for (size_t i = 0; i < dashboard->runs.count && room >= MEDIUM_COLUMNS; i++) {
        const struct known_run *run = dashboard->runs.items[i];
        if (run->ended_ms && !ended)
            continue;
        AUTO_FREE char *program = name_program(run);
        /* Below the screen, where nothing shows. */
        struct pen measure = { dashboard->screen.rows, 0, room / 4 };
        draw_changes(&measure, run, room >= WIDE_COLUMNS);
        columns.changes = MAX(columns.changes, measure.column);
        columns.agent = MAX(columns.agent, (int)strnlen(program, MAX_AGENT_WIDTH));
        columns.branch = MAX(columns.branch, (int)strnlen(run->branch ?: "", MAX_BRANCH_WIDTH));
        if (*run->prompt && room >= WIDE_COLUMNS)
            columns.task = room / 4;
    }
    columns.branch = MIN(columns.branch, room / 7);
    return columns;
}

/* From the right, so that what the run is doing takes what is left. */
static void draw_flags(struct pen *pen, const struct known_run *run, bool wide)
{
    int64_t now_ms = clock_wall_ms();
    pen->end--;
    if (run->ended_ms)
        pen_right(pen, STYLE_DIM, label_clock(run->ended_ms).text, 0);
    else if (!run->idle)
        pen_right(pen, STYLE_DIM,
                  label_span(now_ms - (run->step_started_ms ?: run->started_ms)).text, 0);
    if (run->to_review && run->status)
        draw_figure(
            pen, STYLE_BAD,
            run->status < 0 ? string_copy("lost") : string_format("exit %" PRId64, run->status), 0);
    if (run->trouble)
        pen_right(pen, STYLE_BAD, run->trouble, 0);
    if (run->read_secret)
        pen_right(pen, STYLE_ALARM, "secret", 0);
    if (run->refusals && (wide || run->ended_ms))
        draw_figure(pen, STYLE_BAD, string_format("%" PRId64 " refused", run->refusals), 0);
    for (size_t i = MIN(run->port_count, wide ? 3 : 1); i--;)
        draw_figure(pen, STYLE_NET, string_format(":%d", run->ports[i].host_port), 0);
}

static struct pen take_cell(struct pen *pen, int width)
{
    struct pen cell = { pen->row, pen->column, MIN(pen->column + width, pen->end) };
    pen->column = MIN(cell.end + (width > 0), pen->end);
    return cell;
}

void run_list_draw_row(struct pen *pen, struct known_run *run, struct run_columns columns)
{
    AUTO_FREE char *program = name_program(run);
    bool wide = pen->end >= WIDE_COLUMNS, resting = run->idle || run->ended_ms;
    run->on_screen = true;
    pen_cell(pen, run->ended_ms && !run->to_review ? STYLE_DIM : STYLE_STRONG, run->label,
             columns.label, CUT_MIDDLE);
    struct pen cell = take_cell(pen, columns.agent);
    pen_text(&cell, STYLE_DIM, program);
    draw_state(pen, run);
    cell = take_cell(pen, columns.branch);
    pen_cut(&cell, STYLE_EXEC, run->branch, CUT_MIDDLE);
    cell = take_cell(pen, columns.changes);
    draw_changes(&cell, run, wide);
    cell = take_cell(pen, columns.task);
    if (*run->prompt)
        timeline_pane_draw_words(&cell, STYLE_PLAIN, run->prompt);
    draw_flags(pen, run, wide);
    if (resting && *run->answer && (!run->ended_ms || columns.task))
        timeline_pane_draw_words(pen, STYLE_READ, run->answer);
    else if (!resting && *run->step_summary)
        pen_text(pen, STYLE_PLAIN, run->step_summary);
    else if (*run->prompt && !columns.task)
        timeline_pane_draw_words(pen, STYLE_PLAIN, run->prompt);
    else if (!*run->prompt)
        pen_text(pen, STYLE_DIM, run->command);
}

/* Summing a run up compares its files, so the hub gets a rest in proportion. */
static void on_summary(struct dashboard *dashboard, const struct hub_call *call,
                       struct json_object *reply)
{
    struct known_run *run = known_runs_by_serial(&dashboard->runs, (int64_t)call->index);
    int64_t took_ms = dashboard->now_ms - call->token;
    call->link->summary_due_ms =
        dashboard->now_ms + (run && !run->ended_ms ? SUMMARY_PAUSE * took_ms : 0);
    if (!run || !json_get_bool(reply, "ok"))
        return;
    bool had_work = run->has_work;
    known_runs_take_summary(run, reply);
    if (had_work && run->ended_ms && !run->to_review)
        known_runs_remove(&dashboard->runs, run);
}

static struct known_run *find_stalest(struct dashboard *dashboard, const struct hub_link *link)
{
    struct known_run *stalest = NULL;
    for (size_t i = 0; i < dashboard->runs.count; i++) {
        struct known_run *run = dashboard->runs.items[i];
        bool current = run->summary_is_final ? run->summary_version != 0
                                             : run->summary_version == link->history_version;
        /* Whether a run that has just ended is to review must be known, in sight or not. */
        bool wanted = run->on_screen || (run->ended_ms && !run->to_review);
        if (run->link != link || current || !wanted)
            continue;
        if (run->summary_version && !run->ended_ms &&
            dashboard->now_ms < run->summary_ms + MIN_SUMMARY_AGE_MS)
            state_wake_at(dashboard, run->summary_ms + MIN_SUMMARY_AGE_MS);
        else if (!stalest || run->summary_version < stalest->summary_version)
            stalest = run;
    }
    return stalest;
}

void run_list_refresh(struct dashboard *dashboard)
{
    for (struct hub_link *link = dashboard->links; link < dashboard->links + dashboard->link_count;
         link++) {
        struct known_run *run = link->state == LINK_UP ? find_stalest(dashboard, link) : NULL;
        if (run && dashboard->now_ms < link->summary_due_ms)
            state_wake_at(dashboard, link->summary_due_ms);
        if (!run || dashboard->now_ms < link->summary_due_ms)
            continue;
        struct json_object *message = hub_link_message("summary");
        json_set_int(message, "run", run->id);
        link->summary_due_ms = INT64_MAX;
        run->summary_version = link->history_version;
        run->summary_ms = dashboard->now_ms;
        hub_link_call(link, message,
                      (struct hub_call){ .replied = on_summary,
                                         .token = dashboard->now_ms,
                                         .index = (size_t)run->serial });
    }
}

static bool is_down(const struct hub_link *link)
{
    return link->state != LINK_UP && (link->command || link->down_reason);
}

size_t run_list_links_down(const struct dashboard *dashboard)
{
    size_t count = 0;
    for (size_t i = 0; i < dashboard->link_count; i++)
        count += is_down(&dashboard->links[i]);
    return count;
}

int run_list_draw_links(const struct dashboard *dashboard, struct area inside, int row)
{
    for (size_t i = 0; i < dashboard->link_count; i++) {
        const struct hub_link *link = &dashboard->links[i];
        if (!is_down(link))
            continue;
        struct pen pen = pen_at(inside, row++);
        pen_format(&pen, STYLE_STRONG, " %s ", link->name);
        pen_text(&pen, link->down_reason ? STYLE_ALARM : STYLE_WARN,
                 link->down_reason ? "LINK DOWN " : "connecting");
        if (link->state == LINK_DOWN)
            draw_figure(&pen, STYLE_DIM,
                        string_format("retry in %s ",
                                      label_span(link->retry_ms - dashboard->now_ms + 999).text),
                        0);
        pen_cut(&pen, STYLE_PLAIN, link->down_reason, CUT_MIDDLE);
    }
    return row;
}

size_t run_list_live_rows(const struct dashboard *dashboard)
{
    return known_runs_live(&dashboard->runs) + run_list_links_down(dashboard);
}

void run_list_draw_live(struct dashboard *dashboard, struct area inside)
{
    const struct known_runs *runs = &dashboard->runs;
    struct run_columns columns = run_list_columns(dashboard, false);
    int row = run_list_draw_links(dashboard, inside, 0);
    size_t live = known_runs_live(runs), waiting = 0, shown = 0;
    for (size_t i = 0; i < runs->count; i++)
        waiting += runs->items[i]->waiting > 0;
    long room_for_others = inside.rows - row - (long)waiting;
    for (size_t i = 0; i < runs->count && row < inside.rows; i++) {
        struct known_run *run = runs->items[i];
        if (run->ended_ms || (!run->waiting && room_for_others-- <= 0))
            continue;
        struct pen pen = pen_at(inside, row++);
        pen.column++;
        run_list_draw_row(&pen, run, columns);
        shown++;
    }
    struct pen pen = pen_at(inside, 0);
    if (!row)
        pen_text(&pen, STYLE_DIM, " none");
    struct pen title = draw_title(inside, "Runs", false);
    if (shown < live)
        pen_format(&title, STYLE_DIM, "%zu of %zu; 2 shows all ", shown, live);
    size_t to_review = 0;
    for (size_t i = 0; i < runs->count; i++)
        to_review += runs->items[i]->to_review;
    if (to_review)
        draw_figure(&title, STYLE_KEY, string_format(" %zu to review: press 2 ", to_review), 0);
}
