#include "tui/dashboard/model/state.h"

#include "tui/dashboard/views/view_runs.h"

#include <stdarg.h>
#include <sys/param.h>

enum { FLASH_MS = 5000, OPENING_MS = 400, WHOLE_COLUMNS = 80, WHOLE_ROWS = 24 };

const struct view *const board_views[VIEW_COUNT] = { &queue_view, &runs_view, &history_view,
                                                     &rules_view };

void board_flash(struct board *board, enum style style, const char *format, ...)
{
    free(board->flash);
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&board->flash, format, arguments) < 0)
        board->flash = NULL;
    va_end(arguments);
    board->flash_style = style;
    board->flash_until_ms = board->now_ms + (style == STYLE_ALARM ? 2 * FLASH_MS : FLASH_MS);
}

bool board_check(struct board *board, struct json_object *reply, const char *what)
{
    if (json_get_bool(reply, "ok"))
        return true;
    AUTO_FREE char *why = label_field(reply, "error");
    board_flash(board, STYLE_ALARM, "Cannot %s: %s", what, why);
    return false;
}

void board_line_up(struct board *board, size_t room)
{
    struct lineup *lineup = &board->lineup;
    size_t before = lineup->cursor;
    if (!board->inbox.changed && room == lineup->room)
        return;
    lineup_build(lineup, &board->inbox, room, board->now_ms);
    /* When rows come or go above it, the cursor's row keeps its place on the screen if it can. */
    long top = (long)board->queue_top + (long)lineup->cursor - (long)before;
    board->queue_top = (size_t)MAX(top, 0);
}

void board_wake_at(struct board *board, int64_t steady_ms)
{
    board->wake_ms = MIN(board->wake_ms, steady_ms);
}

void board_show(struct board *board, const struct view *view)
{
    if (view->enter)
        view->enter(board);
    board->view = view;
    board->pane = 0;
}

bool board_is_opening(const struct board *board)
{
    return !board->last_key && board->now_ms - board->opened_ms < OPENING_MS;
}

bool board_is_whole(const struct board *board)
{
    return board->screen.columns >= WHOLE_COLUMNS && board->screen.rows >= WHOLE_ROWS;
}

struct host *board_machine(const struct board *board)
{
    return &board->hosts[board->machine];
}

struct known_run *board_current_run(const struct board *board, const struct host *host)
{
    const struct row *row = lineup_row(&board->lineup);
    struct known_run *likely[] = {
        board->view == &queue_view && row ? row->group->run : NULL,
        runs_view_chosen(board),
        roster_find(&board->roster, &board->hosts[0], board->options->run),
    };
    for (size_t i = 0; i < sizeof likely / sizeof *likely; i++)
        if (likely[i] && (!host || likely[i]->host == host))
            return likely[i];
    for (size_t i = 0; i < board->roster.count; i++) {
        struct known_run *run = board->roster.runs[i];
        if (!run->ended_ms && (!host || run->host == host))
            return run;
    }
    return NULL;
}

void scroller_move(struct scroller *scroller, long rows, size_t count)
{
    scroller->cursor = (size_t)MAX(MIN((long)scroller->cursor + rows, (long)count - 1), 0);
}

void scroller_fit(struct scroller *scroller, size_t count, int rows)
{
    size_t room = (size_t)MAX(rows, 1);
    scroller_move(scroller, 0, count);
    scroller->top = MIN(MIN(scroller->top, scroller->cursor), count > room ? count - room : 0);
    if (scroller->cursor >= scroller->top + room)
        scroller->top = scroller->cursor + 1 - room;
}
