#include "tui/dashboard/views/view_runs.h"

#include "share/base/memory.h"
#include "tui/dashboard/views/run_keys.h"
#include "tui/dashboard/views/run_list.h"
#include "tui/dashboard/views/run_screen.h"
#include "tui/dashboard/widgets/dialog.h"

#include <inttypes.h>
#include <sys/param.h>

enum { PANE_RUNS, PANE_TREE, PANE_SCREEN, RUNS_PANES };
enum { TREE_EVERY_MS = 700, SCREEN_EVERY_MS = 100, STILL_SCREEN_EVERY_MS = 300 };

/* One thing that is fetched again and again while it is on the screen. */
struct refresh {
    bool asked;
    int64_t due_ms;
};

struct runs_state {
    int64_t chosen; /* a run's serial */
    struct scroller scroller;
    struct lineage tree;
    struct json_object *screen;
    struct refresh tree_refresh, screen_refresh;
    int64_t token;
};

struct known_run *runs_view_chosen(const struct board *board)
{
    return board->runs ? roster_by_serial(&board->roster, board->runs->chosen) : NULL;
}

const struct branch *runs_view_command(const struct board *board)
{
    if (board->view != &runs_view || board->pane != PANE_TREE || !board->runs->tree.count)
        return NULL;
    return &board->runs->tree.branches[board->runs->tree.scroller.cursor];
}

static void choose(struct board *board, const struct known_run *run)
{
    struct runs_state *state = board->runs;
    if (!run || run->serial == state->chosen)
        return;
    state->chosen = run->serial;
    state->token = ++board->last_token;
    state->tree_refresh = state->screen_refresh = (struct refresh){ 0 };
    lineage_release(&state->tree);
    json_release(&state->screen);
}

static void on_tree(struct board *board, const struct call *call, struct json_object *reply)
{
    struct runs_state *state = board->runs;
    if (call->token != state->token)
        return;
    state->tree_refresh = (struct refresh){ false, board->now_ms + TREE_EVERY_MS };
    if (json_get_bool(reply, "ok"))
        lineage_fill(&state->tree, call->host, reply);
}

static void on_screen(struct board *board, const struct call *call, struct json_object *reply)
{
    struct runs_state *state = board->runs;
    if (call->token != state->token)
        return;
    bool changed = json_get(reply, "lines", json_type_array);
    state->screen_refresh =
        (struct refresh){ false,
                          board->now_ms + (changed ? SCREEN_EVERY_MS : STILL_SCREEN_EVERY_MS) };
    if (!changed)
        return;
    json_release(&state->screen);
    state->screen = json_object_get(reply);
}

static bool is_due(struct board *board, const struct known_run *run, struct refresh *refresh)
{
    if (run->ended_ms || refresh->asked)
        return false;
    refresh->asked = board->now_ms >= refresh->due_ms;
    if (!refresh->asked)
        board_wake_at(board, refresh->due_ms);
    return refresh->asked;
}

static void draw_tree(struct board *board, struct known_run *run, struct area inside)
{
    struct runs_state *state = board->runs;
    if (is_due(board, run, &state->tree_refresh))
        host_call(run->host, host_message("tree"),
                  (struct call){ .replied = on_tree, .run = run->id, .token = state->token });
    lineage_draw(&state->tree, inside, board->pane == PANE_TREE, run->ended_ms);
    canvas_title(inside, "Commands", board->pane == PANE_TREE);
    if (board->pane == PANE_TREE)
        board->page_rows = inside.rows;
    struct pen pen = pen_at(inside, 0);
    if (run->ended_ms && !state->tree.count)
        pen_text(&pen, STYLE_DIM, " Ended: v shows its changes");
}

static void draw_screen(struct board *board, struct known_run *run, struct area inside)
{
    struct runs_state *state = board->runs;
    if (run->has_screen && is_due(board, run, &state->screen_refresh)) {
        struct json_object *message = host_message("screen");
        if (state->screen)
            json_set_int(message, "since", json_get_int(state->screen, "version"));
        host_call(run->host, message,
                  (struct call){ .replied = on_screen, .run = run->id, .token = state->token });
    }
    struct pen title = canvas_title(inside, "Screen", board->pane == PANE_SCREEN);
    pen_format(&title, STYLE_DIM, "%s, read-only ", run->label);
    mirror_draw(state->screen, inside);
    struct pen pen = pen_at(inside, 0);
    if (!run->has_screen)
        pen_text(&pen, STYLE_DIM, " None: its output goes to a pipe or a file");
}

static void draw_facts(const struct known_run *run, struct area inside, int row)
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
                   canvas_sign("→", "->"), run->ports[i].run_port);
    if (run->notice)
        pen_format(&pen, STYLE_WARN, "  %s", run->notice);
}

static void draw_list(struct board *board, const struct known_run *chosen, struct area inside)
{
    const struct roster *roster = &board->roster;
    struct scroller *scroller = &board->runs->scroller;
    int first = run_list_draw_links(board, inside, 0), label_width = roster_label_width(roster);
    int rows = inside.rows - first - (inside.rows > first + 1);
    for (size_t i = 0; i < roster->count; i++)
        if (roster->runs[i] == chosen)
            scroller->cursor = i;
    scroller_fit(scroller, roster->count, rows);
    for (int row = 0; row < rows && scroller->top + (size_t)row < roster->count; row++) {
        struct known_run *run = roster->runs[scroller->top + (size_t)row];
        struct pen pen = pen_at(inside, first + row);
        pen_text(&pen, STYLE_KEY, run == chosen ? ">" : " ");
        run_list_draw_row(&pen, board, run, label_width);
        if (run == chosen && board->pane == PANE_RUNS)
            canvas_highlight(inside, first + row);
    }
    struct pen pen = pen_at(inside, first);
    if (chosen)
        draw_facts(chosen, inside, first + rows);
    else
        pen_text(&pen, STYLE_DIM, " None yet. Start one with: gatehouse run -- claude");
    canvas_scrollbar((struct area){ inside.top + first, inside.left, MAX(rows, 0), inside.columns },
                     scroller->top, roster->count);
    canvas_title(inside, "Runs", board->pane == PANE_RUNS);
    board->page_rows = rows;
}

static void draw(struct board *board, struct area area)
{
    if (!runs_view_chosen(board) && board->roster.count)
        choose(board, board_current_run(board, NULL) ?: board->roster.runs[0]);
    struct known_run *run = runs_view_chosen(board);
    if (run && board->pane == PANE_SCREEN) {
        draw_screen(board, run, canvas_frame(area, STYLE_DIM));
    } else if (run && board->pane == PANE_TREE && !board_is_whole(board)) {
        draw_tree(board, run, canvas_frame(area, STYLE_DIM));
    } else if (!run || !board_is_whole(board)) {
        draw_list(board, run, canvas_frame(area, STYLE_DIM));
    } else {
        int rows =
            (int)MIN(board->roster.count + run_list_links_down(board), (size_t)area.rows / 4) + 3;
        /* The screen gets a whole terminal's width as soon as the tree can spare it. */
        int tree_columns = MAX(area.columns - 81, area.columns * 2 / 5);
        struct area below = { area.top + rows - 1, 0, area.rows - rows + 1, MIN(tree_columns, 70) };
        struct area list =
            canvas_frame((struct area){ area.top, 0, rows, area.columns }, STYLE_DIM);
        struct area tree = canvas_frame(below, STYLE_DIM);
        below.left = below.columns - 1;
        below.columns = area.columns - below.left;
        struct area screen = canvas_frame(below, STYLE_DIM);
        draw_list(board, run, list);
        draw_tree(board, run, tree);
        draw_screen(board, run, screen);
    }
}

static void move_cursor(struct board *board, long rows)
{
    struct runs_state *state = board->runs;
    if (board->pane == PANE_TREE) {
        scroller_move(&state->tree.scroller, rows, state->tree.count);
    } else if (board->roster.count) {
        scroller_move(&state->scroller, rows, board->roster.count);
        choose(board, board->roster.runs[state->scroller.cursor]);
    }
}

static void inspect(struct board *board)
{
    const struct branch *command = runs_view_command(board);
    if (!command) {
        board->pane = board->pane == PANE_SCREEN ? PANE_RUNS : PANE_SCREEN;
        return;
    }
    struct page *page = &dialog_open(board, "Process %" PRId64, command->pid)->page;
    int64_t took_ms = (command->ended_ms ?: clock_wall_ms()) - command->started_ms;
    page_add(page, "Command", STYLE_STRONG, command->text);
    page_format(page, command->ended_ms ? "Took" : "Running", STYLE_PLAIN, "%s",
                duration_label(MAX(took_ms, 0)).text);
    if (command->status >= 0)
        page_format(page, "Status", command->status ? STYLE_BAD : STYLE_GOOD, "%" PRId64,
                    command->status);
}

static void back(struct board *board)
{
    board->pane = PANE_RUNS;
}

static void hint(struct board *board, struct pen *pen)
{
    pen_hint(pen, "Tab",
             board->pane == PANE_RUNS   ? "commands"
             : board->pane == PANE_TREE ? "screen"
                                        : "next view");
}

static int count_panes(const struct board *board)
{
    return board->roster.count ? RUNS_PANES : 1;
}

static void enter(struct board *board)
{
    board->runs = board->runs ?: memory_new(sizeof *board->runs);
    choose(board, board_current_run(board, NULL));
}

static void release(struct board *board)
{
    if (!board->runs)
        return;
    lineage_release(&board->runs->tree);
    json_release(&board->runs->screen);
    free(TAKE(board->runs));
}

static const struct action actions[] = {
    RUN_ACTIONS("pause", "stop", "diff", "checkpoint", "port"),
    { { PRESS_ENTER }, "Enter", "zoom", "the screen alone; in the tree, a command", inspect, NULL },
    { { PRESS_ESCAPE }, "Esc", NULL, "back to the list of runs", back, NULL },
    { .run = NULL },
};

const struct view runs_view = {
    .name = "Runs",
    .actions = actions,
    .draw = draw,
    .move = move_cursor,
    .hint = hint,
    .panes = count_panes,
    .enter = enter,
    .release = release,
};
