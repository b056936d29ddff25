#include "tui/dashboard/views/history_view.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/timeline_keys.h"
#include "tui/dashboard/views/timeline_pane.h"

#include <inttypes.h>
#include <sys/param.h>

enum { PANE_PAST_RUNS, PANE_REPORT, HISTORY_PANES };
enum { MAX_RUNS = 20000, MARGIN = 50, STATE_WIDTH = 8, NAME_WIDTH = 14, REPORT_AGAIN_MS = 2000 };

struct past_run {
    int64_t id;
    int64_t started_ms, ended_ms;
    int64_t status;
    char *label;
    char *state;
    char *task; /* its last prompt, or else its command */
    bool has_prompt;
};

struct history_state {
    struct hub_link *link;
    struct past_run *runs;
    size_t count;
    struct scroller scroller;
    char *filter;
    int64_t token;
    bool fetching;
    bool more;  /* older runs */
    bool stale; /* the first page is to be read again */
    char *error;

    struct page report;
    size_t report_top;
    int64_t report_run; /* whose it is, or 0 */
    int64_t report_version;
    int64_t report_due_ms;
    bool fetching_report;
};

static const struct past_run *chosen(const struct history_state *state)
{
    return state->scroller.cursor < state->count ? &state->runs[state->scroller.cursor] : NULL;
}

struct review_subject history_view_subject(const struct dashboard *dashboard)
{
    const struct past_run *run = chosen(dashboard->history_state);
    return run ? (struct review_subject){ dashboard->history_state->link, run->id, 0, run->label }
               : (struct review_subject){ 0 };
}

static void release_run(struct past_run *run)
{
    free(run->label);
    free(run->state);
    free(run->task);
}

static void restart(struct dashboard *dashboard)
{
    struct history_state *state = dashboard->history_state;
    while (state->count)
        release_run(&state->runs[--state->count]);
    free(TAKE(state->runs));
    free(TAKE(state->error));
    page_release(&state->report);
    *state = (struct history_state){ state_shown_machine(dashboard), .filter = state->filter,
                                     .token = ++dashboard->last_token, .stale = true };
}

/* Puts a run in its place, in that of the same run if it is there. The cursor stays on its run. */
static void take_run(struct history_state *state, struct json_object *record)
{
    int64_t id = label_count(record, "id");
    size_t at = state->count && state->runs[state->count - 1].id > id ? state->count : 0;
    while (at < state->count && state->runs[at].id > id)
        at++;
    if (at < state->count && state->runs[at].id == id) {
        release_run(&state->runs[at]);
    } else {
        state->runs = memory_resize(state->runs, state->count + 1, sizeof *state->runs);
        memmove(state->runs + at + 1, state->runs + at, (state->count - at) * sizeof *state->runs);
        state->scroller.cursor += at <= state->scroller.cursor && at < state->count;
        state->count++;
    }
    AUTO_FREE char *name = label_field(record, "name");
    bool has_prompt = *(json_get_name(record, "prompt") ?: "");
    state->runs[at] = (struct past_run){
        .id = id,
        .started_ms = hub_link_time(state->link, record, "started_ms"),
        .ended_ms = hub_link_time(state->link, record, "ended_ms"),
        .status = label_count(record, "status"),
        .label = known_runs_label(state->link, name),
        .state = label_field(record, "state"),
        .task = label_field(record, has_prompt ? "prompt" : "command"),
        .has_prompt = has_prompt,
    };
}

static void on_runs(struct dashboard *dashboard, const struct hub_call *call,
                    struct json_object *reply)
{
    struct history_state *state = dashboard->history_state;
    if (call->token != state->token)
        return;
    state->fetching = false;
    free(state->error);
    state->error = json_get_bool(reply, "ok") ? NULL : label_field(reply, "error");
    bool is_oldest_page = call->index || !state->count;
    size_t count = label_length(reply, "runs");
    for (size_t i = 0; i < count && state->count < MAX_RUNS; i++)
        take_run(state, label_item(reply, "runs", i));
    if (is_oldest_page)
        state->more = json_get_bool(reply, "more") && count && state->count < MAX_RUNS;
}

static void fetch_runs(struct history_state *state)
{
    bool older = !state->stale && state->more && state->scroller.cursor + MARGIN >= state->count;
    if (state->fetching || (!older && !state->stale))
        return;
    struct json_object *message = hub_link_message("runs");
    json_set_text(message, "match", state->filter);
    json_set_int(message, "before", older ? state->runs[state->count - 1].id : 0);
    state->fetching = true;
    state->stale = false;
    hub_link_call(state->link, message,
                  (struct hub_call){ .replied = on_runs, .token = state->token, .index = older });
}

void history_view_runs_changed(struct dashboard *dashboard, const struct hub_link *link)
{
    struct history_state *state = dashboard->history_state;
    if (state && state->link == link)
        state->stale = true;
}

static void on_report(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    struct history_state *state = dashboard->history_state;
    if (call->token != state->token)
        return;
    if (state->report_run != (int64_t)call->index)
        state->report_top = 0;
    state->report_run = (int64_t)call->index;
    state->fetching_report = false;
    state->report_due_ms = dashboard->now_ms + REPORT_AGAIN_MS;
    page_release(&state->report);
    review_keys_add_output(&state->report, reply);
    AUTO_FREE char *error = json_get_text(reply, "error");
    page_add(&state->report, NULL, STYLE_ALARM, error);
    if (!chosen(state) || chosen(state)->ended_ms)
        state->report_version = INT64_MAX;
}

/* One at a time, so that a held key asks only for the run that it stops on. */
static void fetch_report(struct dashboard *dashboard, struct history_state *state)
{
    const struct past_run *run = chosen(state);
    if (!run || state->fetching_report)
        return;
    if (run->id == state->report_run && state->report_version >= state->link->history_version)
        return;
    if (run->id == state->report_run && dashboard->now_ms < state->report_due_ms) {
        state_wake_at(dashboard, state->report_due_ms);
        return;
    }
    struct json_object *message = hub_link_message("report");
    json_set_int(message, "run", run->id);
    state->fetching_report = true;
    state->report_version = state->link->history_version;
    hub_link_call(
        state->link, message,
        (struct hub_call){ .replied = on_report, .token = state->token, .index = (size_t)run->id });
}

static void draw_run(struct pen *pen, const struct past_run *run, int id_width, int name_width)
{
    bool exited = text_equal(run->state, "exited"), live = text_equal(run->state, "running");
    AUTO_FREE char *state =
        exited ? string_format("exit %" PRId64, run->status) : string_copy(run->state);
    pen_format(pen, STYLE_DIM, "%*" PRId64 " ", id_width, run->id);
    pen_cell(pen, STYLE_STRONG, run->label, name_width, CUT_MIDDLE);
    pen_cell(pen,
             live                     ? STYLE_GOOD
             : exited && !run->status ? STYLE_DIM
                                      : STYLE_BAD,
             state, STATE_WIDTH, CUT_END);
    pen->end--;
    pen_right(pen, STYLE_DIM, run->ended_ms ? label_span(run->ended_ms - run->started_ms).text : "",
              6);
    pen_right(pen, STYLE_DIM, label_clock(run->started_ms).text, 0);
    if (run->has_prompt)
        timeline_pane_draw_words(pen, STYLE_PLAIN, run->task);
    else
        pen_text(pen, STYLE_PLAIN, run->task);
}

static const char *why_empty(const struct history_state *state)
{
    if (state->link->down_reason)
        return "The link is down.";
    if (state->fetching || state->stale)
        return "Reading...";
    return state->filter ? "No run matches." : "Nothing has run yet.";
}

static void draw_runs(struct dashboard *dashboard, struct area inside)
{
    struct history_state *state = dashboard->history_state;
    struct scroller *scroller = &state->scroller;
    scroller_fit(scroller, state->count, inside.rows);
    size_t end = MIN(scroller->top + (size_t)inside.rows, state->count);
    int name_width = 0,
        id_width = snprintf(NULL, 0, "%" PRId64, state->count ? state->runs->id : 0);
    for (size_t i = scroller->top; i < end; i++)
        name_width = MIN(MAX(name_width, glyphs_width(state->runs[i].label)), NAME_WIDTH);
    for (size_t i = scroller->top; i < end; i++) {
        struct pen pen = pen_at(inside, (int)(i - scroller->top));
        pen_text(&pen, STYLE_KEY, i == scroller->cursor ? "> " : "  ");
        draw_run(&pen, &state->runs[i], id_width, name_width);
        if (i == scroller->cursor && dashboard->pane == PANE_PAST_RUNS)
            draw_highlight(inside, (int)(i - scroller->top));
    }
    struct pen pen = pen_at(inside, 0);
    if (!state->count)
        pen_format(&pen, state->error ? STYLE_ALARM : STYLE_DIM, " %s",
                   state->error ?: why_empty(state));
    pen = draw_title(inside, "History", dashboard->pane == PANE_PAST_RUNS);
    if (dashboard->link_count > 1)
        pen_format(&pen, STYLE_STRONG, "on %s ", state->link->name);
    if (state->filter)
        pen_format(&pen, STYLE_WARN, "/%s ", state->filter);
    draw_scrollbar(inside, scroller->top, state->count);
    state_offer_list(dashboard, inside, PANE_PAST_RUNS, *scroller, state->count);
    if (dashboard->pane == PANE_PAST_RUNS)
        dashboard->page_rows = inside.rows;
}

static void draw_report(struct dashboard *dashboard, struct area inside)
{
    struct history_state *state = dashboard->history_state;
    struct area text = { inside.top, inside.left + 1, inside.rows, inside.columns - 2 };
    draw_title(inside, "Report", dashboard->pane == PANE_REPORT);
    state_offer_to_mouse(dashboard, (struct mouse_target){ inside, .pane = PANE_REPORT });
    if (!chosen(state) || chosen(state)->id != state->report_run)
        return;
    size_t total = page_rows(&state->report, text.columns);
    state->report_top = MIN(state->report_top, total - MIN(total, (size_t)text.rows));
    page_draw(&state->report, text, state->report_top);
    draw_scrollbar(inside, state->report_top, total);
    if (dashboard->pane == PANE_REPORT)
        dashboard->page_rows = inside.rows;
}

static void draw(struct dashboard *dashboard, struct area area)
{
    struct history_state *state = dashboard->history_state;
    if (state->link->state == LINK_UP) {
        fetch_runs(state);
        fetch_report(dashboard, state);
    }
    if (state->count && state_fits_all_panes(dashboard)) {
        int rows = (int)MIN(state->count, (size_t)area.rows / 3) + 2;
        struct area list = draw_frame((struct area){ area.top, 0, rows, area.columns }, STYLE_DIM);
        struct area report = draw_frame(
            (struct area){ area.top + rows - 1, 0, area.rows - rows + 1, area.columns }, STYLE_DIM);
        draw_runs(dashboard, list);
        draw_report(dashboard, report);
    } else if (state->count && dashboard->pane == PANE_REPORT) {
        draw_report(dashboard, draw_frame(area, STYLE_DIM));
    } else {
        draw_runs(dashboard, draw_frame(area, STYLE_DIM));
    }
}

static void move_cursor(struct dashboard *dashboard, long rows)
{
    struct history_state *state = dashboard->history_state;
    if (dashboard->pane == PANE_REPORT)
        state->report_top = (size_t)MAX((long)state->report_top + rows, 0);
    else
        scroller_move(&state->scroller, rows, state->count);
}

static void open_timeline(struct dashboard *dashboard)
{
    struct review_subject run = history_view_subject(dashboard);
    if (!run.link)
        return;
    timeline_pane_choose(dashboard, run.link, run.run, run.label);
    state_open_subview(dashboard, &timeline_view);
}

static void set_filter(struct dashboard *dashboard, const char *text)
{
    free(dashboard->history_state->filter);
    dashboard->history_state->filter = *text ? string_copy(text) : NULL;
    restart(dashboard);
}

static void ask_filter(struct dashboard *dashboard)
{
    const char *example = "a name, command, folder or last prompt; e searches the events";
    prompt_open(dashboard, (struct prompt_spec){ "Filter:", example, false, set_filter },
                dashboard->history_state->filter);
}

static bool is_filtered(const struct dashboard *dashboard)
{
    return dashboard->history_state->filter;
}

static void back(struct dashboard *dashboard)
{
    if (dashboard->pane == PANE_PAST_RUNS && is_filtered(dashboard))
        set_filter(dashboard, "");
    dashboard->pane = PANE_PAST_RUNS;
}

static int count_panes(const struct dashboard *dashboard)
{
    return dashboard->history_state->count ? HISTORY_PANES : 1;
}

static void enter(struct dashboard *dashboard)
{
    dashboard->history_state =
        dashboard->history_state ?: memory_new(sizeof *dashboard->history_state);
    restart(dashboard);
}

static void release(struct dashboard *dashboard)
{
    if (dashboard->history_state)
        set_filter(dashboard, "");
    free(TAKE(dashboard->history_state));
}

static const struct key_action actions[] = {
    { { PRESS_ESCAPE }, "Esc", "all", "clear the filter", back, is_filtered },
    { { PRESS_ENTER }, "Enter", "steps", "the run's timeline", open_timeline, NULL },
    { { 'e' }, "e", "all events", NULL, review_keys_events, NULL },
    REVIEW_ACTIONS("diff", "undo", NULL),
    { { '/' }, "/", "filter", "filter by name, command, folder or last prompt", ask_filter, NULL },
    { .run = NULL },
};

const struct dashboard_view history_view = {
    .name = "History",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
    .panes = count_panes,
    .enter = enter,
    .release = release,
};
