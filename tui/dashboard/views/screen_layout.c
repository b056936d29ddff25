#include "tui/dashboard/views/screen_layout.h"

#include "share/base/memory.h"
#include "tui/dashboard/views/input.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/run_list.h"
#include "tui/dashboard/widgets/dialog.h"
#include "tui/dashboard/widgets/prompt.h"

#include <inttypes.h>
#include <sys/param.h>

enum { TICK_MS = 1000, NAMED_TABS_COLUMNS = 48, BRAND_COLUMNS = 100 };

const struct view *frame_top(const struct board *board)
{
    return board->dialog ? &dialog_view : board->proposal ? &sheet_view : board->view;
}

static void draw_tabs(const struct board *board, struct pen *pen)
{
    if (board->screen.columns >= BRAND_COLUMNS)
        pen_text(pen, STYLE_STRONG, " gatehouse ");
    for (size_t i = 0; i < VIEW_COUNT; i++) {
        const struct view *view = board_views[i];
        bool current = view == board->view;
        bool counted = view == &queue_view && board->inbox.count;
        bool named = current || board->screen.columns >= NAMED_TABS_COLUMNS;
        enum style style = current ? STYLE_CHOSEN : STYLE_PLAIN;
        pen_format(pen, current ? style : STYLE_KEY, "%c%zu", current ? '[' : ' ', i + 1);
        if (named)
            pen_format(pen, style, " %s", view->name);
        if (counted)
            pen_format(pen, current ? style : STYLE_WARN, named ? " %zu" : ":%zu",
                       board->inbox.count);
        pen_text(pen, style, current ? "]" : " ");
    }
}

static void draw_status(struct pen *pen, enum style style, char *text)
{
    pen_right(pen, style, text, 0);
    pen->end--;
    free(text);
}

static void draw_header(const struct board *board)
{
    struct pen pen = pen_at(board->screen, 0);
    draw_tabs(board, &pen);
    pen.end--;
    int64_t missed = 0, oldest_ms = board->lineup.oldest_ms;
    bool audit_ok = true;
    for (size_t i = 0; i < board->host_count; i++) {
        missed += board->hosts[i].missed;
        audit_ok &= !board->hosts[i].audit_trouble;
    }
    size_t down = run_list_links_down(board);
    if (!audit_ok)
        draw_status(&pen, STYLE_ALARM, string_copy("AUDIT FAILS"));
    if (down)
        draw_status(&pen, STYLE_ALARM, string_format("%zu offline", down));
    if (missed)
        draw_status(&pen, STYLE_WARN, string_format("%" PRId64 " missed (m)", missed));
    if (board->inbox.count)
        draw_status(&pen, STYLE_DIM,
                    string_format("oldest %s", label_span(clock_wall_ms() - oldest_ms).text));
}

static void draw_hints(const struct board *board, struct pen *pen, const struct action *actions)
{
    for (const struct action *action = actions; action->run; action++)
        if (action->hint && (!action->applies || action->applies(board)))
            pen_hint(pen, action->name, action->hint);
}

static void draw_footer(struct board *board, struct pen *pen)
{
    const struct view *top = frame_top(board);
    if (top == board->view) {
        const char *leave = board->options->run ? "Ctrl-] back  ? help " : "? help ";
        pen_right(pen, STYLE_DIM, pen->end >= 80 ? leave : "?", 0);
    }
    if (top->hint)
        top->hint(board, pen);
    draw_hints(board, pen, top->actions);
    if (top == board->view)
        draw_hints(board, pen, input_actions);
}

/* On the bottom edge, so that nothing moves when it comes and goes. */
static void draw_message(struct board *board, struct area body)
{
    struct pen pen = pen_at(body, body.rows - 1);
    pen.column++;
    pen.end--;
    if (board->flash && board->now_ms < board->flash_until_ms) {
        pen_format(&pen, board->flash_style, " %s ", board->flash);
        board_wake_at(board, board->flash_until_ms);
        return;
    }
    for (size_t i = 0; i < board->host_count; i++)
        if (board->hosts[i].audit_trouble)
            pen_format(&pen, STYLE_ALARM, " %s ", board->hosts[i].audit_trouble);
}

void frame_paint(struct board *board)
{
    board->wake_ms = INT64_MAX;
    struct area body = board->screen = canvas_begin();
    bool hinted = board->options->hint && board_is_whole(board);
    body.top = body.rows > 4;
    body.rows = MAX(body.rows - body.top - 1 - hinted, 0);
    for (size_t i = 0; i < board->roster.count; i++)
        board->roster.runs[i]->on_screen = false;
    if (board->view != &queue_view)
        board_line_up(board, board->lineup.room);
    board->view->draw(board, body);
    int64_t armed_ms = lineup_armed_ms(&board->lineup, board->key_ms, board->now_ms);
    if (armed_ms)
        board_wake_at(board, armed_ms);
    if (frame_top(board) != board->view)
        frame_top(board)->draw(board, body);
    if (body.top)
        draw_header(board);
    draw_message(board, body);
    struct pen pen = pen_at(board->screen, board->screen.rows - 2);
    if (hinted)
        pen_format(&pen, STYLE_GOOD, " %s", board->options->hint);
    pen = pen_at(board->screen, board->screen.rows - 1);
    if (board->prompt)
        prompt_draw(board, &pen);
    else
        draw_footer(board, &pen);
    canvas_show(board->prompt ? &pen : NULL);
    stage_announce(&board->stage, board->inbox.count, !board_is_opening(board));
    if (run_list_live_rows(board))
        board_wake_at(board, board->now_ms + TICK_MS - clock_wall_ms() % TICK_MS);
}
