#include "tui/dashboard/views/runs_view.h"

#include "share/base/memory.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/live_panes.h"
#include "tui/dashboard/views/queue_view.h"
#include "tui/dashboard/views/run_keys.h"
#include "tui/dashboard/views/run_list.h"
#include "tui/dashboard/views/timeline_keys.h"
#include "tui/dashboard/views/timeline_pane.h"
#include "tui/dashboard/views/work_keys.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    RATE_LASTS_MS = 2500,
    SCREEN_BESIDE_FROM_COLUMNS = 170,
    SCREEN_COLUMNS = 82,
    MAX_TREE_COLUMNS = 70
};

struct runs_state {
    int64_t chosen; /* a run's serial */
    int64_t *order; /* the serials, as they were last painted */
    size_t count;
    struct scroller scroller;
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
    if (state_front(dashboard) != &runs_view || dashboard->pane != PANE_TREE)
        return NULL;
    const struct command_tree *tree = &dashboard->live_panes->tree;
    return tree->count ? &tree->nodes[tree->scroller.cursor] : NULL;
}

static void choose(struct dashboard *dashboard, const struct known_run *run)
{
    if (!run || run->serial == dashboard->runs_state->chosen)
        return;
    dashboard->runs_state->chosen = run->serial;
    live_panes_reset(dashboard);
}

enum run_group { GROUP_WAITING, GROUP_LIVE, GROUP_TO_REVIEW, GROUP_ENDED, RUN_GROUPS };

static enum run_group group_of(const struct known_run *run)
{
    if (run->ended_ms)
        return run->to_review ? GROUP_TO_REVIEW : GROUP_ENDED;
    return run->waiting ? GROUP_WAITING : GROUP_LIVE;
}

/* Live runs come oldest first, and ended ones newest first. If the chosen run has gone, the one
 * that takes its place is chosen. */
static void arrange(struct dashboard *dashboard)
{
    const struct known_runs *runs = &dashboard->runs;
    struct runs_state *state = dashboard->runs_state;
    state->order = memory_resize(state->order, runs->count + 1, sizeof *state->order);
    state->count = 0;
    for (enum run_group group = 0; group < RUN_GROUPS; group++) {
        for (size_t i = 0; i < runs->count; i++) {
            const struct known_run *run =
                runs->items[group < GROUP_TO_REVIEW ? i : runs->count - 1 - i];
            if (group_of(run) != group)
                continue;
            if (run->serial == state->chosen)
                state->scroller.cursor = state->count;
            state->order[state->count++] = run->serial;
        }
    }
    scroller_move(&state->scroller, 0, state->count);
    if (state->count)
        choose(dashboard, known_runs_by_serial(runs, state->order[state->scroller.cursor]));
}

static void draw_summary(const struct dashboard *dashboard, const struct known_run *run,
                         struct pen pen)
{
    pen_format(&pen, STYLE_DIM, " run %" PRId64 ", %s", run->id, run->isolation);
    for (size_t i = 0; i < run->port_count; i++)
        pen_format(&pen, STYLE_NET, "  localhost:%d%s%d", run->ports[i].host_port,
                   draw_symbol("→", "->"), run->ports[i].run_port);
    if (run->notice)
        pen_format(&pen, STYLE_WARN, "  %s", run->notice);
    if (!run->ended_ms)
        pen_format(&pen, STYLE_DIM, "; %" PRId64 " proc%s, cpu %" PRId64 "%%, %s", run->processes,
                   label_plural(run->processes), run->cpu, size_label(run->memory).text);
    if (run->bytes_out || run->bytes_in)
        pen_format(&pen, STYLE_DIM, "; sent %s, got %s", size_label(run->bytes_out).text,
                   size_label(run->bytes_in).text);
    if (!run->ended_ms && run->rate && dashboard->now_ms - run->rate_ms < RATE_LASTS_MS)
        pen_format(&pen, STYLE_NET, " (%s/s)", size_label(run->rate).text);
    pen_text(&pen, STYLE_DIM, "; ");
    pen_cut(&pen, STYLE_DIM, run->workspace, CUT_MIDDLE);
}

static void draw_list(struct dashboard *dashboard, const struct known_run *chosen,
                      struct area inside)
{
    struct runs_state *state = dashboard->runs_state;
    struct scroller *scroller = &state->scroller;
    struct run_columns columns = run_list_columns(dashboard, true);
    int first = run_list_draw_links(dashboard, inside, 0);
    int rows = MAX(inside.rows - first - (inside.rows > first + 1), 0);
    struct area list = { inside.top + first, inside.left, rows, inside.columns };
    scroller_fit(scroller, state->count, rows);
    for (int row = 0; row < rows && scroller->top + (size_t)row < state->count; row++) {
        struct known_run *run =
            known_runs_by_serial(&dashboard->runs, state->order[scroller->top + (size_t)row]);
        struct pen pen = pen_at(list, row);
        pen_text(&pen, STYLE_KEY, run == chosen ? ">" : " ");
        run_list_draw_row(&pen, run, columns);
        if (run == chosen && dashboard->pane == PANE_RUN_LIST)
            draw_highlight(list, row);
    }
    struct pen pen = pen_at(inside, first);
    if (chosen)
        draw_summary(dashboard, chosen, pen_at(inside, first + rows));
    else
        pen_text(&pen, STYLE_DIM, " None yet. Start one with: gatehouse run -- claude");
    draw_scrollbar(list, scroller->top, state->count);
    pen = draw_title(inside, "Runs", dashboard->pane == PANE_RUN_LIST);
    if (state->count > (size_t)rows)
        pen_format(&pen, STYLE_DIM, "%zu of %zu ", scroller->cursor + 1, state->count);
    state_offer_list(dashboard, list, PANE_RUN_LIST, *scroller, state->count);
    if (dashboard->pane == PANE_RUN_LIST)
        dashboard->page_rows = rows;
}

/* Cuts the right part off an area. The two share a border. */
static struct area split(struct area *area, int left_columns)
{
    struct area right = { area->top, left_columns - 1, area->rows,
                          area->columns - left_columns + 1 };
    area->columns = left_columns;
    return right;
}

static void draw_all_panes(struct dashboard *dashboard, struct known_run *run, struct area area)
{
    size_t lines = dashboard->runs.count + run_list_links_down(dashboard);
    int rows = (int)MIN(lines, (size_t)area.rows / 4) + 3;
    struct area below = { area.top + rows - 1, 0, area.rows - rows + 1, area.columns };
    struct area list = draw_frame((struct area){ area.top, 0, rows, area.columns }, STYLE_DIM);
    struct area screen = { 0 };
    /* The screen gets a whole terminal's width as soon as its neighbour can spare it. */
    int spare = area.columns - SCREEN_COLUMNS + 1;
    if (dashboard->pane == PANE_TREE)
        screen = split(&below, MIN(MAX(spare, area.columns * 2 / 5), MAX_TREE_COLUMNS));
    else if (area.columns >= SCREEN_BESIDE_FROM_COLUMNS && run->has_screen && !run->ended_ms)
        screen = split(&below, spare);
    below = draw_frame(below, STYLE_DIM);
    if (screen.columns)
        live_panes_draw_screen(dashboard, run, draw_frame(screen, STYLE_DIM));
    draw_list(dashboard, run, list);
    if (dashboard->pane == PANE_TREE)
        live_panes_draw_tree(dashboard, run, below);
    else
        timeline_pane_draw(dashboard, below, PANE_TIMELINE);
}

static void draw(struct dashboard *dashboard, struct area area)
{
    arrange(dashboard);
    struct known_run *run = chosen_run(dashboard);
    if (run) {
        timeline_pane_choose(dashboard, run->link, run->id, run->label);
        timeline_pane_refresh(dashboard);
    } else {
        dashboard->pane = PANE_RUN_LIST;
        run_timeline_release(&dashboard->timeline);
    }
    if (dashboard->pane == PANE_SCREEN)
        live_panes_draw_screen(dashboard, run, draw_frame(area, STYLE_DIM));
    else if (run && state_fits_all_panes(dashboard))
        draw_all_panes(dashboard, run, area);
    else if (dashboard->pane == PANE_TREE)
        live_panes_draw_tree(dashboard, run, draw_frame(area, STYLE_DIM));
    else if (dashboard->pane == PANE_TIMELINE)
        timeline_pane_draw(dashboard, draw_frame(area, STYLE_DIM), PANE_TIMELINE);
    else
        draw_list(dashboard, run, draw_frame(area, STYLE_DIM));
}

static void move_cursor(struct dashboard *dashboard, long rows)
{
    struct runs_state *state = dashboard->runs_state;
    struct command_tree *tree = &dashboard->live_panes->tree;
    if (dashboard->pane == PANE_TREE) {
        scroller_move(&tree->scroller, rows, tree->count);
    } else if (dashboard->pane == PANE_TIMELINE) {
        run_timeline_move(&dashboard->timeline, rows);
    } else if (state->count) {
        scroller_move(&state->scroller, rows, state->count);
        choose(dashboard,
               known_runs_by_serial(&dashboard->runs, state->order[state->scroller.cursor]));
    }
}

static void inspect_command(struct dashboard *dashboard, const struct command_node *command)
{
    struct page *page = &dialog_open(dashboard, "Process %" PRId64, command->pid)->page;
    int64_t took_ms = (command->ended_ms ?: clock_wall_ms()) - command->started_ms;
    page_add(page, "Command", STYLE_STRONG, command->text);
    page_format(page, command->ended_ms ? "Took" : "Running", STYLE_PLAIN, "%s",
                duration_label(MAX(took_ms, 0)).text);
    if (command->status >= 0)
        page_format(page, "Status", command->status ? STYLE_BAD : STYLE_GOOD, "%" PRId64,
                    command->status);
}

static void inspect(struct dashboard *dashboard)
{
    const struct command_node *command = runs_view_command(dashboard);
    if (command)
        inspect_command(dashboard, command);
    else if (dashboard->pane == PANE_TIMELINE)
        timeline_keys_inspect(dashboard);
    else if (dashboard->pane == PANE_RUN_LIST)
        dashboard->pane = PANE_TIMELINE;
}

static void toggle_screen(struct dashboard *dashboard)
{
    dashboard->pane = dashboard->pane == PANE_SCREEN ? PANE_RUN_LIST : PANE_SCREEN;
}

static void back(struct dashboard *dashboard)
{
    if (dashboard->pane != PANE_TIMELINE || !timeline_keys_clear(dashboard))
        dashboard->pane = PANE_RUN_LIST;
}

static bool is_live(const struct dashboard *dashboard)
{
    return chosen_run(dashboard) && !chosen_run(dashboard)->ended_ms;
}

/* The keys that matter most in each pane come first, since not all fit. */
static void hint(struct dashboard *dashboard, struct pen *pen)
{
    const struct known_run *run = chosen_run(dashboard);
    bool in_list = dashboard->pane == PANE_RUN_LIST, in_timeline = dashboard->pane == PANE_TIMELINE;
    if (!run)
        return;
    if (in_list && run->has_work) {
        pen_hint(pen, "R", "review");
        pen_hint(pen, "v", "diff");
        pen_hint(pen, "a", "merge");
        pen_hint(pen, "d", "drop");
        pen_hint(pen, "P", "pull request");
        pen_hint(pen, "Enter", "steps");
        return;
    }
    if (in_list || in_timeline) {
        pen_hint(pen, "Enter", in_list ? "steps" : "open");
        pen_hint(pen, "v", "diff");
        pen_hint(pen, "U", in_list ? "undo" : "undo step");
    } else {
        pen_hint(pen, "Esc", "runs");
    }
    if (in_timeline) {
        pen_hint(pen, "e", "events");
        pen_hint(pen, "/", "search");
    }
    if (!in_list && dashboard->pane != PANE_SCREEN)
        pen_hint(pen, "Tab", in_timeline ? "commands" : "screen");
    if (run->ended_ms)
        pen_hint(pen, "x", "reviewed");
    if (run->ended_ms)
        pen_hint(pen, "r", "report");
}

static int count_panes(const struct dashboard *dashboard)
{
    return dashboard->runs.count ? RUNS_PANES : 1;
}

static void enter(struct dashboard *dashboard)
{
    if (!dashboard->runs_state) {
        dashboard->runs_state = memory_new(sizeof *dashboard->runs_state);
        live_panes_reset(dashboard);
    }
    choose(dashboard, runs_view_current_run(dashboard, NULL));
}

static void release(struct dashboard *dashboard)
{
    if (!dashboard->runs_state)
        return;
    live_panes_release(dashboard);
    free(dashboard->runs_state->order);
    free(TAKE(dashboard->runs_state));
}

static const struct key_action actions[] = {
    { { PRESS_ENTER },
      "Enter",
      NULL,
      "the run's steps; all of a step or a command",
      inspect,
      NULL },
    { { PRESS_ESCAPE }, "Esc", NULL, "back to the list of runs", back, NULL },
    TIMELINE_ACTIONS,
    REVIEW_ACTIONS(NULL, NULL, NULL),
    WORK_ACTIONS(NULL, NULL),
    { { 'x' },
      "x",
      NULL,
      "mark an ended run as reviewed, which takes it off this list",
      run_keys_mark_reviewed,
      NULL },
    { { 'C' },
      "C",
      NULL,
      "mark every ended run as reviewed; asks first",
      run_keys_mark_all_reviewed,
      NULL },
    { { 't' },
      "t",
      "take over",
      "type in the run's own terminal; Ctrl-] comes back",
      run_keys_take_over,
      is_live },
    { { '!' }, "!", "shell", "a shell in the run's sandbox", run_keys_shell, is_live },
    { { 's' }, "s", NULL, "the run's screen alone, read-only", toggle_screen, NULL },
    LIVE_RUN_ACTIONS("pause", "stop", "checkpoint", "port", is_live),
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
