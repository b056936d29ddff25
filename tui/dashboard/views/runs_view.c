#include "tui/dashboard/views/runs_view.h"

#include "share/base/memory.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/queue_view.h"
#include "tui/dashboard/views/run_keys.h"
#include "tui/dashboard/views/run_list.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { PANE_RUN_LIST, PANE_TREE, PANE_SCREEN, RUNS_PANES };
enum { MAX_SCREEN_ROWS = 1000 };
enum { TREE_EVERY_MS = 700, SCREEN_EVERY_MS = 100, STILL_SCREEN_EVERY_MS = 300 };

/* Polling state for a pane whose content is fetched while it is on the screen. */
struct pane_refresh {
    bool fetching;
    int64_t due_ms;
};

struct runs_state {
    int64_t chosen; /* a run's serial */
    struct scroller scroller;
    struct command_tree tree;
    struct json_object *screen;
    struct pane_refresh tree_refresh, screen_refresh;
    int64_t token;
};

/* The run that the cursor is on, or was last on; or NULL. */
static struct known_run *chosen_run(const struct dashboard *dashboard)
{
    return dashboard->runs_state
               ? known_runs_by_serial(&dashboard->runs, dashboard->runs_state->chosen)
               : NULL;
}

struct known_run *runs_view_current_run(const struct dashboard *dashboard,
                                        const struct hub_link *link)
{
    const struct queue_row *row = queue_cursor_row(&dashboard->queue);
    struct known_run *likely[] = {
        dashboard->view == &queue_view && row ? row->group->run : NULL,
        chosen_run(dashboard),
        known_runs_find(&dashboard->runs, &dashboard->links[0], dashboard->options->run),
    };
    for (size_t i = 0; i < COUNT_OF(likely); i++)
        if (likely[i] && (!link || likely[i]->link == link))
            return likely[i];
    for (size_t i = 0; i < dashboard->runs.count; i++) {
        struct known_run *run = dashboard->runs.items[i];
        if (!run->ended_ms && (!link || run->link == link))
            return run;
    }
    return NULL;
}

const struct command_node *runs_view_command(const struct dashboard *dashboard)
{
    if (dashboard->view != &runs_view || dashboard->pane != PANE_TREE ||
        !dashboard->runs_state->tree.count)
        return NULL;
    return &dashboard->runs_state->tree.nodes[dashboard->runs_state->tree.scroller.cursor];
}

static void choose(struct dashboard *dashboard, const struct known_run *run)
{
    struct runs_state *state = dashboard->runs_state;
    if (!run || run->serial == state->chosen)
        return;
    state->chosen = run->serial;
    state->token = ++dashboard->last_token;
    state->tree_refresh = state->screen_refresh = (struct pane_refresh){ 0 };
    command_tree_release(&state->tree);
    json_release(&state->screen);
}

static void on_tree(struct dashboard *dashboard, const struct hub_call *call,
                    struct json_object *reply)
{
    struct runs_state *state = dashboard->runs_state;
    if (call->token != state->token)
        return;
    state->tree_refresh = (struct pane_refresh){ false, dashboard->now_ms + TREE_EVERY_MS };
    if (json_get_bool(reply, "ok"))
        command_tree_fill(&state->tree, call->link, reply);
}

static void on_screen(struct dashboard *dashboard, const struct hub_call *call,
                      struct json_object *reply)
{
    struct runs_state *state = dashboard->runs_state;
    if (call->token != state->token)
        return;
    bool changed = json_get(reply, "lines", json_type_array);
    state->screen_refresh =
        (struct pane_refresh){ false, dashboard->now_ms +
                                          (changed ? SCREEN_EVERY_MS : STILL_SCREEN_EVERY_MS) };
    if (!changed)
        return;
    json_release(&state->screen);
    state->screen = json_object_get(reply);
}

static bool is_due(struct dashboard *dashboard, const struct known_run *run,
                   struct pane_refresh *refresh)
{
    if (run->ended_ms || refresh->fetching)
        return false;
    refresh->fetching = dashboard->now_ms >= refresh->due_ms;
    if (!refresh->fetching)
        state_wake_at(dashboard, refresh->due_ms);
    return refresh->fetching;
}

static void draw_tree(struct dashboard *dashboard, struct known_run *run, struct area inside)
{
    struct runs_state *state = dashboard->runs_state;
    if (is_due(dashboard, run, &state->tree_refresh))
        hub_link_call(
            run->link, hub_link_message("tree"),
            (struct hub_call){ .replied = on_tree, .run = run->id, .token = state->token });
    command_tree_draw(&state->tree, inside, dashboard->pane == PANE_TREE, run->ended_ms);
    draw_title(inside, "Commands", dashboard->pane == PANE_TREE);
    if (dashboard->pane == PANE_TREE)
        dashboard->page_rows = inside.rows;
    struct pen pen = pen_at(inside, 0);
    if (run->ended_ms && !state->tree.count)
        pen_text(&pen, STYLE_DIM, " Ended: v shows its changes");
}

static size_t count_spans(struct json_object *line)
{
    return json_object_is_type(line, json_type_array) ? json_object_array_length(line) : 0;
}

static bool is_blank(struct json_object *line, size_t first_span)
{
    for (size_t i = first_span; i < count_spans(line); i++) {
        const char *text = json_get_name(json_object_array_get_idx(line, i), "text") ?: "";
        if (text[strspn(text, " ")])
            return false;
    }
    return true;
}

static int read_colour(struct json_object *span, const char *key)
{
    return json_get(span, key, json_type_int) ? (uint8_t)json_get_int(span, key) : -1;
}

static void draw_line(struct pen *pen, struct json_object *line)
{
    for (size_t i = 0; i < count_spans(line); i++) {
        struct json_object *span = json_object_array_get_idx(line, i);
        AUTO_FREE char *text = json_get_text(span, "text");
        struct cell_attributes attributes = {
            .foreground = read_colour(span, "fg"),
            .background = read_colour(span, "bg"),
            .bold = json_get_bool(span, "bold"),
            .underline = json_get_bool(span, "underline"),
            .reverse = json_get_bool(span, "reverse"),
        };
        const char *rest = pen_with_attributes(pen, attributes, text ?: "");
        if (!*rest)
            continue;
        if (rest[strspn(rest, " ")] || !is_blank(line, i + 1)) {
            struct pen edge = { pen->row, pen->end, pen->end + 1 };
            pen_text(&edge, STYLE_DIM, draw_symbol("…", ">"));
        }
        return;
    }
}

/* Draws a `screen` reply. If it has more rows than the area, the last that hold text are shown. */
static void draw_screen_lines(struct json_object *screen, struct area inside)
{
    size_t end = MIN(label_length(screen, "lines"), MAX_SCREEN_ROWS);
    while (end && is_blank(label_item(screen, "lines", end - 1), 0))
        end--;
    size_t first = end - MIN(end, (size_t)inside.rows);
    for (size_t i = first; i < end; i++) {
        struct pen pen = pen_at(inside, (int)(i - first));
        draw_line(&pen, label_item(screen, "lines", i));
    }
}

static void draw_screen(struct dashboard *dashboard, struct known_run *run, struct area inside)
{
    struct runs_state *state = dashboard->runs_state;
    if (run->has_screen && is_due(dashboard, run, &state->screen_refresh)) {
        struct json_object *message = hub_link_message("screen");
        if (state->screen)
            json_set_int(message, "since", json_get_int(state->screen, "version"));
        hub_link_call(
            run->link, message,
            (struct hub_call){ .replied = on_screen, .run = run->id, .token = state->token });
    }
    struct pen title = draw_title(inside, "Screen", dashboard->pane == PANE_SCREEN);
    pen_format(&title, STYLE_DIM, "%s, read-only ", run->label);
    draw_screen_lines(state->screen, inside);
    struct pen pen = pen_at(inside, 0);
    if (!run->has_screen)
        pen_text(&pen, STYLE_DIM, " None: its output goes to a pipe or a file");
}

static void draw_summary(const struct known_run *run, struct area inside, int row)
{
    struct pen pen = pen_at(inside, row);
    pen_format(&pen, STYLE_DIM, " run %" PRId64 ", %s; ", run->id, run->isolation);
    if (!run->ended_ms)
        pen_format(&pen, STYLE_DIM, "%" PRId64 " process%s; ", run->processes,
                   run->processes == 1 ? "" : "es");
    pen_format(&pen, STYLE_DIM, "sent %s, got %s", size_label(run->bytes_out).text,
               size_label(run->bytes_in).text);
    for (size_t i = 0; i < run->port_count; i++)
        pen_format(&pen, STYLE_NET, "  localhost:%d%s%d", run->ports[i].host_port,
                   draw_symbol("→", "->"), run->ports[i].run_port);
    if (run->notice)
        pen_format(&pen, STYLE_WARN, "  %s", run->notice);
}

static void draw_list(struct dashboard *dashboard, const struct known_run *chosen,
                      struct area inside)
{
    const struct known_runs *runs = &dashboard->runs;
    struct scroller *scroller = &dashboard->runs_state->scroller;
    int first = run_list_draw_links(dashboard, inside, 0),
        label_width = known_runs_label_width(runs);
    int rows = inside.rows - first - (inside.rows > first + 1);
    for (size_t i = 0; i < runs->count; i++)
        if (runs->items[i] == chosen)
            scroller->cursor = i;
    scroller_fit(scroller, runs->count, rows);
    for (int row = 0; row < rows && scroller->top + (size_t)row < runs->count; row++) {
        struct known_run *run = runs->items[scroller->top + (size_t)row];
        struct pen pen = pen_at(inside, first + row);
        pen_text(&pen, STYLE_KEY, run == chosen ? ">" : " ");
        run_list_draw_row(&pen, dashboard, run, label_width);
        if (run == chosen && dashboard->pane == PANE_RUN_LIST)
            draw_highlight(inside, first + row);
    }
    struct pen pen = pen_at(inside, first);
    if (chosen)
        draw_summary(chosen, inside, first + rows);
    else
        pen_text(&pen, STYLE_DIM, " None yet. Start one with: gatehouse run -- claude");
    draw_scrollbar((struct area){ inside.top + first, inside.left, MAX(rows, 0), inside.columns },
                   scroller->top, runs->count);
    draw_title(inside, "Runs", dashboard->pane == PANE_RUN_LIST);
    dashboard->page_rows = rows;
}

static void draw(struct dashboard *dashboard, struct area area)
{
    if (!chosen_run(dashboard) && dashboard->runs.count)
        choose(dashboard, runs_view_current_run(dashboard, NULL) ?: dashboard->runs.items[0]);
    struct known_run *run = chosen_run(dashboard);
    if (run && dashboard->pane == PANE_SCREEN) {
        draw_screen(dashboard, run, draw_frame(area, STYLE_DIM));
    } else if (run && dashboard->pane == PANE_TREE && !state_fits_all_panes(dashboard)) {
        draw_tree(dashboard, run, draw_frame(area, STYLE_DIM));
    } else if (!run || !state_fits_all_panes(dashboard)) {
        draw_list(dashboard, run, draw_frame(area, STYLE_DIM));
    } else {
        int rows = (int)MIN(dashboard->runs.count + run_list_links_down(dashboard),
                            (size_t)area.rows / 4) +
                   3;
        /* The screen gets a whole terminal's width as soon as the tree can spare it. */
        int tree_columns = MAX(area.columns - 81, area.columns * 2 / 5);
        struct area below = { area.top + rows - 1, 0, area.rows - rows + 1, MIN(tree_columns, 70) };
        struct area list = draw_frame((struct area){ area.top, 0, rows, area.columns }, STYLE_DIM);
        struct area tree = draw_frame(below, STYLE_DIM);
        below.left = below.columns - 1;
        below.columns = area.columns - below.left;
        struct area screen = draw_frame(below, STYLE_DIM);
        draw_list(dashboard, run, list);
        draw_tree(dashboard, run, tree);
        draw_screen(dashboard, run, screen);
    }
}

static void move_cursor(struct dashboard *dashboard, long rows)
{
    struct runs_state *state = dashboard->runs_state;
    if (dashboard->pane == PANE_TREE) {
        scroller_move(&state->tree.scroller, rows, state->tree.count);
    } else if (dashboard->runs.count) {
        scroller_move(&state->scroller, rows, dashboard->runs.count);
        choose(dashboard, dashboard->runs.items[state->scroller.cursor]);
    }
}

static void inspect(struct dashboard *dashboard)
{
    const struct command_node *command = runs_view_command(dashboard);
    if (!command) {
        dashboard->pane = dashboard->pane == PANE_SCREEN ? PANE_RUN_LIST : PANE_SCREEN;
        return;
    }
    struct page *page = &dialog_open(dashboard, "Process %" PRId64, command->pid)->page;
    int64_t took_ms = (command->ended_ms ?: clock_wall_ms()) - command->started_ms;
    page_add(page, "Command", STYLE_STRONG, command->text);
    page_format(page, command->ended_ms ? "Took" : "Running", STYLE_PLAIN, "%s",
                duration_label(MAX(took_ms, 0)).text);
    if (command->status >= 0)
        page_format(page, "Status", command->status ? STYLE_BAD : STYLE_GOOD, "%" PRId64,
                    command->status);
}

static void back(struct dashboard *dashboard)
{
    dashboard->pane = PANE_RUN_LIST;
}

static void hint(struct dashboard *dashboard, struct pen *pen)
{
    pen_hint(pen, "Tab",
             dashboard->pane == PANE_RUN_LIST ? "commands"
             : dashboard->pane == PANE_TREE   ? "screen"
                                              : "next view");
}

static int count_panes(const struct dashboard *dashboard)
{
    return dashboard->runs.count ? RUNS_PANES : 1;
}

static void enter(struct dashboard *dashboard)
{
    dashboard->runs_state = dashboard->runs_state ?: memory_new(sizeof *dashboard->runs_state);
    choose(dashboard, runs_view_current_run(dashboard, NULL));
}

static void release(struct dashboard *dashboard)
{
    if (!dashboard->runs_state)
        return;
    command_tree_release(&dashboard->runs_state->tree);
    json_release(&dashboard->runs_state->screen);
    free(TAKE(dashboard->runs_state));
}

static const struct key_action actions[] = {
    RUN_ACTIONS("pause", "stop", "diff", "checkpoint", "port"),
    { { PRESS_ENTER }, "Enter", "zoom", "the screen alone; in the tree, a command", inspect, NULL },
    { { PRESS_ESCAPE }, "Esc", NULL, "back to the list of runs", back, NULL },
    { .run = NULL },
};

const struct dashboard_view runs_view = {
    .name = "Runs",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
    .hint = hint,
    .panes = count_panes,
    .enter = enter,
    .release = release,
};
