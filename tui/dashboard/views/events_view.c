#include "tui/dashboard/views/events_view.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/history_rows.h"
#include "tui/dashboard/views/missed_dialog.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/review_keys.h"
#include "tui/dashboard/views/rule_editor.h"

#include <inttypes.h>
#include <sys/param.h>

enum { PAGE = 200, WINDOW = 5 * PAGE, MARGIN = 80 };
enum page_direction { OLDER, NEWER };

struct events_state {
    struct json_object *rows[WINDOW]; /* newest first */
    size_t count;
    struct scroller scroller;
    bool more[2]; /* by direction */
    bool fetching;
    bool paging; /* the newest rows are not in the window */
    bool moved;  /* else the cursor follows the newest row */
    int64_t token;
    char *error;

    char *filter;
    char *first_filter; /* that it was opened with */
    char *label;        /* for events_view_subject */
    bool routine;       /* reads that a rule allowed are shown too */
    bool missed;
};

static int64_t id_at(const struct events_state *state, size_t index)
{
    return json_get_int(state->rows[index], "id");
}

/* Starts again from the newest row, or with NEWER from the oldest. */
static void restart(struct dashboard *dashboard, enum page_direction direction)
{
    struct events_state *state = dashboard->events_state;
    while (state->count)
        json_object_put(state->rows[--state->count]);
    state->scroller = (struct scroller){ 0 };
    state->more[direction] = true;
    state->more[!direction] = state->fetching = false;
    state->moved = state->paging = direction == NEWER;
    state->token = ++dashboard->last_token;
    free(TAKE(state->error));
}

/* Adds a row at one end of the window. If that is full, the row at the other end is dropped. */
static void add_row(struct events_state *state, struct json_object *row,
                    enum page_direction direction)
{
    struct scroller *scroller = &state->scroller;
    if (state->count == WINDOW) {
        state->more[!direction] = true;
        state->paging |= direction == OLDER;
        json_object_put(state->rows[direction == OLDER ? 0 : WINDOW - 1]);
        state->count--;
        if (direction == OLDER) {
            memmove(state->rows, state->rows + 1, state->count * sizeof row);
            scroller->cursor -= scroller->cursor > 0;
            scroller->top -= scroller->top > 0;
        }
    }
    if (direction == NEWER) {
        memmove(state->rows + 1, state->rows, state->count * sizeof row);
        scroller->cursor += state->moved && state->count;
        scroller->top += state->moved && state->count;
    }
    state->rows[direction == NEWER ? 0 : state->count] = history_rows_copy(row);
    state->count++;
}

static void on_page(struct dashboard *dashboard, const struct hub_call *call,
                    struct json_object *reply)
{
    struct events_state *state = dashboard->events_state;
    if (call->token != state->token)
        return;
    state->fetching = false;
    if (!json_get_bool(reply, "ok")) {
        free(state->error);
        state->error = label_field(reply, "error");
        state->more[OLDER] = state->more[NEWER] = false;
        return;
    }
    size_t count = MIN(label_length(reply, "rows"), PAGE);
    state->more[call->index] |= count == PAGE;
    state->paging &= call->index == OLDER || count == PAGE;
    for (size_t i = 0; i < count; i++)
        add_row(state, label_item(reply, "rows", i), (enum page_direction)call->index);
}

/* Asks for the next page when the cursor nears an end of the window. */
static void fetch(struct dashboard *dashboard)
{
    struct events_state *state = dashboard->events_state;
    bool older = state->more[OLDER] && state->scroller.cursor + MARGIN >= state->count;
    bool newer = state->more[NEWER] && (state->scroller.cursor < MARGIN || !state->count);
    if (state->fetching || (!older && !newer) || state_shown_machine(dashboard)->state != LINK_UP)
        return;
    enum page_direction direction = older ? OLDER : NEWER;
    struct json_object *message = hub_link_message("history");
    json_set_text(message, "filter", state->filter);
    json_set_bool(message, "routine", state->routine);
    json_set_bool(message, "missed", state->missed);
    json_set_bool(message, "newer", direction == NEWER);
    json_set_int(message, "limit", PAGE);
    if (state->count)
        json_set_int(message, "beyond", id_at(state, older ? state->count - 1 : 0));
    state->fetching = true;
    state->more[direction] = false;
    hub_link_call(
        state_shown_machine(dashboard), message,
        (struct hub_call){ .replied = on_page, .token = state->token, .index = direction });
}

void events_view_grew(struct dashboard *dashboard, const struct hub_link *link)
{
    if (dashboard->events_state && link == state_shown_machine(dashboard) &&
        !dashboard->events_state->error)
        dashboard->events_state->more[NEWER] = true;
}

static void on_rules_changed(struct dashboard *dashboard)
{
    if (dashboard->events_state->missed)
        restart(dashboard, OLDER);
}

static void draw_events_title(const struct dashboard *dashboard, struct area inside)
{
    const struct events_state *state = dashboard->events_state;
    struct pen pen = draw_title(inside, state->missed ? "Missed requests" : "Events", true);
    if (dashboard->link_count > 1)
        pen_format(&pen, STYLE_STRONG, "on %s ", state_shown_machine(dashboard)->name);
    if (state->filter)
        pen_format(&pen, STYLE_WARN, "/%s ", state->filter);
    pen_right(&pen, STYLE_DIM,
              state->missed || state->routine ? " newest first " : " without routine reads ", 0);
}

static const char *why_empty(const struct dashboard *dashboard)
{
    const struct events_state *state = dashboard->events_state;
    if (state_shown_machine(dashboard)->down_reason)
        return "The link is down.";
    if (state->fetching || state->more[OLDER])
        return "...";
    if (state->missed)
        return "Nothing was missed.";
    return state->filter ? "Nothing matches." : "Nothing has happened yet.";
}

static void draw(struct dashboard *dashboard, struct area area)
{
    struct events_state *state = dashboard->events_state;
    struct area inside = draw_frame(area, STYLE_DIM);
    scroller_fit(&state->scroller, state->count, dashboard->page_rows = inside.rows);
    fetch(dashboard);
    for (int row = 0; row < inside.rows && state->scroller.top + (size_t)row < state->count;
         row++) {
        size_t index = state->scroller.top + (size_t)row;
        struct pen pen = pen_at(inside, row);
        pen_text(&pen, STYLE_KEY, index == state->scroller.cursor ? ">" : " ");
        history_rows_draw(&pen, state_shown_machine(dashboard), state->rows[index],
                          MAX(known_runs_label_width(&dashboard->runs), 8), inside.columns >= 100);
        if (index == state->scroller.cursor)
            draw_highlight(inside, row);
    }
    AUTO_PAGE struct page page = { 0 };
    if (!state->count)
        page_format(&page, NULL, state->error ? STYLE_ALARM : STYLE_DIM, " %s",
                    state->error ?: why_empty(dashboard));
    page_draw(&page, inside, 0);
    draw_events_title(dashboard, inside);
    state_offer_list(dashboard, inside, 0, state->scroller, state->count);
}

static void move_cursor(struct dashboard *dashboard, long rows)
{
    struct events_state *state = dashboard->events_state;
    enum page_direction towards = rows < 0 ? NEWER : OLDER;
    /* A jump to either end reloads from there, instead of paging through all that lies between. */
    if (labs(rows) > WINDOW && (towards == NEWER || state->more[OLDER] || state->fetching)) {
        restart(dashboard, (enum page_direction) !towards);
        return;
    }
    scroller_move(&state->scroller, rows, state->count);
    state->moved = state->scroller.cursor > 0 || state->paging;
}

static struct json_object *chosen(const struct dashboard *dashboard)
{
    const struct events_state *state = dashboard->events_state;
    return state->scroller.cursor < state->count ? state->rows[state->scroller.cursor] : NULL;
}

static void on_row(struct dashboard *dashboard, const struct hub_call *call,
                   struct json_object *reply)
{
    static const char *const fields[] = {
        "time",      "run_name",  "run",         "step",        "kind",      "op",
        "target",    "other",     "verdict",     "by",          "who",       "lifetime",
        "reason",    "waited_ms", "rule",        "rule_origin", "sensitive", "secret",
        "result",    "status",    "duration_ms", "count",       "last_time", "address",
        "bytes_out", "bytes_in",  "pid",         "command",     "program",   "cwd",
    };
    struct dialog *dialog = dialog_refill(dashboard, call, reply);
    struct json_object *row = json_get(reply, "row", json_type_object);
    for (size_t i = 0; dialog && i < COUNT_OF(fields); i++) {
        AUTO_FREE char *text = json_get_text(row, fields[i]);
        if (json_get(row, fields[i], json_type_int))
            page_format(&dialog->page, fields[i], STYLE_PLAIN, "%" PRId64,
                        json_get_int(row, fields[i]));
        else
            page_add(&dialog->page, fields[i],
                     text_equal(fields[i], "target") ? STYLE_STRONG : STYLE_PLAIN,
                     json_get_bool(row, fields[i]) ? "yes" : text);
    }
}

static void inspect(struct dashboard *dashboard)
{
    int64_t id = json_get_int(chosen(dashboard), "id");
    if (!id)
        return;
    struct json_object *message = hub_link_message("row");
    json_set_int(message, "id", id);
    int64_t token = dialog_open(dashboard, "Event %" PRId64, id)->token;
    hub_link_call(state_shown_machine(dashboard), message,
                  (struct hub_call){ .replied = on_row, .token = token });
}

static void make_rule(struct dashboard *dashboard, enum verdict verdict)
{
    if (json_get_name(chosen(dashboard), "verdict"))
        rule_editor_open_row(dashboard, state_shown_machine(dashboard),
                             json_get_int(chosen(dashboard), "id"), verdict);
    else
        state_flash(dashboard, STYLE_WARN, "Only a decision can become a rule");
}

static void allow_by_rule(struct dashboard *dashboard)
{
    make_rule(dashboard, VERDICT_ALLOW);
}

static void deny_by_rule(struct dashboard *dashboard)
{
    make_rule(dashboard, VERDICT_DENY);
}

struct review_subject events_view_subject(struct dashboard *dashboard)
{
    struct events_state *state = dashboard->events_state;
    struct hub_link *link = state_shown_machine(dashboard);
    int64_t run = json_get_int(chosen(dashboard), "run");
    AUTO_FREE char *name = label_field(chosen(dashboard), "run_name");
    free(state->label);
    state->label = known_runs_label(link, name);
    return (struct review_subject){ run ? link : NULL, run, 0, state->label };
}

static void set_filter(struct dashboard *dashboard, const char *text)
{
    free(dashboard->events_state->filter);
    dashboard->events_state->filter = *text ? string_copy(text) : NULL;
    restart(dashboard, OLDER);
}

static void ask_filter(struct dashboard *dashboard)
{
    const char *example = "text run:web step:12 kind:write verdict:deny by:person since:1h";
    prompt_open(dashboard, (struct prompt_spec){ "Filter:", example, false, set_filter },
                dashboard->events_state->filter);
}

static void back(struct dashboard *dashboard)
{
    struct events_state *state = dashboard->events_state;
    if (text_equal(state->filter ?: "", state->first_filter))
        state_close_subview(dashboard);
    else
        set_filter(dashboard, state->first_filter);
}

static void toggle_routine(struct dashboard *dashboard)
{
    dashboard->events_state->routine = !dashboard->events_state->routine;
    restart(dashboard, OLDER);
}

static void enter(struct dashboard *dashboard)
{
    restart(dashboard, OLDER);
}

void events_view_open(struct dashboard *dashboard, struct review_subject subject)
{
    struct events_state *state = dashboard->events_state =
        dashboard->events_state ?: memory_new(sizeof *state);
    AUTO_BUFFER struct buffer filter = { 0 };
    if (subject.link) {
        dashboard->machine = (size_t)(subject.link - dashboard->links);
        buffer_add_format(&filter, "run:%" PRId64, subject.run);
    }
    if (subject.step)
        buffer_add_format(&filter, " step:%" PRId64, subject.step);
    free(state->first_filter);
    state->first_filter = buffer_take(&filter);
    state->missed = false;
    dialog_close(dashboard);
    state_open_subview(dashboard, &events_view);
    set_filter(dashboard, state->first_filter);
}

void events_view_show_missed(struct dashboard *dashboard)
{
    for (size_t i = dashboard->link_count; i-- && !state_shown_machine(dashboard)->missed;)
        if (dashboard->links[i].missed)
            dashboard->machine = i;
    events_view_open(dashboard, (struct review_subject){ 0 });
    dashboard->events_state->missed = true;
}

static void release(struct dashboard *dashboard)
{
    if (!dashboard->events_state)
        return;
    set_filter(dashboard, "");
    free(dashboard->events_state->first_filter);
    free(dashboard->events_state->label);
    free(TAKE(dashboard->events_state));
}

static bool shows_missed(const struct dashboard *dashboard)
{
    return dashboard->events_state && dashboard->events_state->missed;
}

static const struct key_action actions[] = {
    { { PRESS_ESCAPE }, "Esc", "back", "clear the filter, or go back", back, NULL },
    { { PRESS_ENTER }, "Enter", "inspect", "show all of the row", inspect, NULL },
    { { 'a' },
      "a",
      "allow all",
      "turn the missed requests into rules",
      missed_dialog_open,
      shows_missed },
    { { 'A' }, "A/D", "rule", "make a rule that allows or denies it", allow_by_rule, NULL },
    { { 'D' }, NULL, NULL, NULL, deny_by_rule, NULL },
    { { '/' },
      "/",
      "filter",
      "filter: text, run: step: kind: op: verdict: by: since: until:",
      ask_filter,
      NULL },
    { { '.' }, ".", "reads", "show or hide the reads that rules allowed", toggle_routine, NULL },
    { { 'v' }, "v", "diff", "view what the row's run changed", review_keys_diff, NULL },
    { .run = NULL },
};

const struct dashboard_view events_view = {
    .name = "Events",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
    .enter = enter,
    .rules_changed = on_rules_changed,
    .release = release,
};
