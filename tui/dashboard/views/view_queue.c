/* The Queue view: runs, the queue, the detail of one row, and activity. */
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/history_rows.h"
#include "tui/dashboard/views/queue_keys.h"
#include "tui/dashboard/views/request_detail.h"
#include "tui/dashboard/views/run_list.h"

#include <inttypes.h>
#include <sys/param.h>

enum { SIDE_BY_SIDE_COLUMNS = 110, COMPACT_DETAIL_ROWS = 5, AGE_WIDTH = 5, NARROW_COLUMNS = 44 };

static const char *mark_sign(const struct row *row)
{
    size_t marked = row->type == ROW_GROUP ? row->group->marked : row->entry->marked;
    if (row->group->sensitive)
        return "!";
    if (row->type == ROW_GROUP && marked && marked < row->group->members)
        return "-";
    return marked ? canvas_sign("●", "*") : " ";
}

static void draw_tail(struct pen *pen, const struct row *row)
{
    const struct entry *entry = row->entry;
    pen->end--;
    if (entry->answered && row->type != ROW_GROUP)
        pen_right(pen, STYLE_DIM, "sent", AGE_WIDTH);
    else if (pen->end - pen->column >= NARROW_COLUMNS)
        pen_right(pen, STYLE_DIM, label_span(clock_wall_ms() - entry->asked_ms).text, AGE_WIDTH);
    if (row->type != ROW_GROUP && entry->count > 1) {
        AUTO_FREE char *count = string_format("x%" PRId64, entry->count);
        pen_right(pen, STYLE_DIM, count, 0);
    }
}

static void draw_group(struct pen *pen, const struct row *row)
{
    const struct group *group = row->group;
    AUTO_FREE char *count = string_format(" (%zu)", group->members);
    pen->end -= glyphs_width(count);
    pen_cut(pen, STYLE_STRONG, group->title, group->badge.cut);
    pen->end += glyphs_width(count);
    pen_text(pen, STYLE_STRONG, count);
    for (const struct entry *at = row->entry; !row->open && at; at = at->next) {
        if (pen->end - pen->column < 4)
            break;
        if (at->shown && !at->late)
            pen_format(pen, STYLE_DIM, " %s", entry_name(at));
    }
}

static void draw_row(struct pen *pen, const struct row *row, int run_width, bool cursor)
{
    const struct group *group = row->group;
    bool head = row->type == ROW_SINGLE || row->type == ROW_GROUP;
    pen_text(pen, STYLE_KEY, cursor ? ">" : " ");
    if (row->type == ROW_LATE) {
        pen_format(pen, STYLE_WARN, "    +%zu new, not included (r adds %s)", group->late,
                   group->late == 1 ? "it" : "them");
        return;
    }
    pen_text(pen, group->sensitive ? STYLE_ALARM : STYLE_KEY, mark_sign(row));
    draw_tail(pen, row);
    const char *fold = row->open ? canvas_sign("▾", "v") : canvas_sign("▸", "+");
    pen_cell(pen, STYLE_DIM, row->type == ROW_GROUP ? fold : "", 1, CUT_END);
    if (run_width)
        pen_cell(pen, STYLE_PLAIN, head ? group->run->label : "", run_width, CUT_MIDDLE);
    pen_cell(pen, group->badge.style, head ? group->badge.word : "", BADGE_WIDTH, CUT_END);
    enum style style = row->entry->answered ? STYLE_DIM
                       : group->sensitive   ? STYLE_WARN
                                            : STYLE_PLAIN;
    if (row->type == ROW_GROUP) {
        draw_group(pen, row);
        return;
    }
    if (!head)
        pen_format(pen, STYLE_DIM, " #%" PRId64 " ", row->entry->id);
    pen_cut(pen, style, head ? row->entry->target : entry_name(row->entry), group->badge.cut);
}

static void draw_empty(const struct board *board, struct area inside)
{
    AUTO_PAGE struct page page = { 0 };
    if (board->inbox.count) {
        page_format(&page, NULL, STYLE_WARN, "The filter hides all %zu; Esc clears it.",
                    board->inbox.count);
    } else if (roster_live(&board->roster)) {
        page_add(&page, NULL, STYLE_GOOD, "Nothing waits.");
        page_add(&page, NULL, STYLE_DIM,
                 "A file, host or command beyond a run's rules is held here until you answer.");
    } else {
        page_add(&page, NULL, STYLE_STRONG, "No run is live. Start one in another terminal:");
        page_add(&page, NULL, STYLE_PLAIN, "");
        page_add(&page, NULL, STYLE_KEY, "  gatehouse run -- claude");
        page_add(&page, NULL, STYLE_PLAIN, "");
        page_add(&page, NULL, STYLE_DIM, "or see how it works with `gatehouse demo`.");
    }
    int margin = inside.rows > 6, indent = inside.columns > NARROW_COLUMNS ? 2 : 0;
    page_draw(&page,
              (struct area){ inside.top + margin, inside.left + indent, inside.rows - margin,
                             inside.columns - indent },
              0);
}

static void draw_list_title(const struct board *board, struct area inside)
{
    const struct lineup *lineup = &board->lineup;
    struct pen pen = canvas_title(inside, "Queue", true);
    if (lineup->marked)
        pen_format(&pen, STYLE_STRONG, "(%zu marked) ", lineup->marked);
    if (lineup->filter)
        pen_format(&pen, STYLE_WARN, "/%s: %zu of %zu ", lineup->filter, lineup->shown,
                   board->inbox.count);
    size_t end = board->queue_top + (size_t)inside.rows;
    if (end < lineup->count) {
        AUTO_FREE char *more = string_format(" %zu more below ", lineup->count - end);
        pen_right(&pen, STYLE_DIM, more, 0);
    }
}

static void build(struct board *board, int rows)
{
    const struct lineup *lineup = &board->lineup;
    board_line_up(board, (size_t)MAX(rows, 1));
    struct scroller scroller = { lineup->cursor, board->queue_top };
    const struct row *row = lineup_row(lineup);
    if (row && row->group->late && !row->open && row->type != ROW_MEMBER) {
        scroller.cursor++;
        scroller_fit(&scroller, lineup->count, rows);
        scroller.cursor--;
    }
    scroller_fit(&scroller, lineup->count, rows);
    board->queue_top = scroller.top;
    board->page_rows = rows;
}

static void draw_list(struct board *board, struct area inside)
{
    const struct lineup *lineup = &board->lineup;
    int run_width = inside.columns < NARROW_COLUMNS ? 0 : roster_label_width(&board->roster);
    for (int i = 0; i < inside.rows && board->queue_top + (size_t)i < lineup->count; i++) {
        size_t index = board->queue_top + (size_t)i;
        struct pen pen = pen_at(inside, i);
        draw_row(&pen, &lineup->rows[index], run_width, index == lineup->cursor);
        if (index == lineup->cursor)
            canvas_highlight(inside, i);
    }
    if (!lineup->count)
        draw_empty(board, inside);
    canvas_scrollbar(inside, board->queue_top, lineup->count);
    draw_list_title(board, inside);
}

static void draw_detail(const struct board *board, struct area inside)
{
    const struct row *row = lineup_row(&board->lineup);
    struct pen title = canvas_title(inside, "Detail", false);
    if (!row)
        return;
    if (row->type != ROW_GROUP)
        pen_format(&title, STYLE_DIM, "#%" PRId64 " ", row->entry->id);
    if (row->group->late)
        pen_format(&title, STYLE_WARN, "without %zu new ", row->group->late);
    detail_draw(row, (struct area){ inside.top, inside.left + 1, inside.rows, inside.columns - 2 });
}

static void draw_one_pane(struct board *board, struct area area)
{
    build(board, area.rows - 2);
    if (board->pane == PANE_ACTIVITY)
        ledger_draw_activity(board, area);
    else if (board->pane == PANE_RUNS)
        run_list_draw_live(board, canvas_frame(area, STYLE_DIM));
    else if (board->pane == PANE_DETAIL)
        draw_detail(board, canvas_frame(area, STYLE_DIM));
    else
        draw_list(board, canvas_frame(area, STYLE_DIM));
}

/* Neighbours share an edge. */
static void draw(struct board *board, struct area area)
{
    if (!board_is_whole(board)) {
        draw_one_pane(board, area);
        return;
    }
    int run_rows = MIN(MAX((int)run_list_live_rows(board), 1), MAX(area.rows / 6, 3));
    int activity_rows = MAX((area.rows - 14) / 3, 2);
    struct area runs = { area.top, 0, run_rows + 2, area.columns };
    struct area activity = { area.top + area.rows - activity_rows - 2, 0, activity_rows + 2,
                             area.columns };
    struct area list = { runs.top + run_rows + 1, 0, activity.top - runs.top - run_rows,
                         area.columns };
    struct area detail = list;
    if (area.columns >= SIDE_BY_SIDE_COLUMNS) {
        list.columns = area.columns * 11 / 20;
        detail.left = list.columns - 1;
        detail.columns = area.columns - detail.left;
    } else {
        detail.rows = (list.rows >= 24 ? 2 * COMPACT_DETAIL_ROWS : COMPACT_DETAIL_ROWS) + 2;
        list.rows -= detail.rows - 1;
        detail.top = list.top + list.rows - 1;
    }
    build(board, list.rows - 2);
    if (!board->lineup.count) {
        list.rows = activity.top - list.top + 1;
        list.columns = area.columns;
    }
    runs = canvas_frame(runs, STYLE_DIM);
    list = canvas_frame(list, STYLE_DIM);
    if (board->lineup.count)
        detail = canvas_frame(detail, STYLE_DIM);
    ledger_draw_activity(board, activity);
    run_list_draw_live(board, runs);
    draw_list(board, list);
    if (board->lineup.count)
        draw_detail(board, detail);
}

static void move_cursor(struct board *board, long rows)
{
    lineup_move(&board->lineup, rows);
}

static int count_panes(const struct board *board)
{
    return board_is_whole(board) ? 1 : QUEUE_PANES;
}

/* On another view the cursor's row may have changed unseen. */
static void enter(struct board *board)
{
    if (board->view == &queue_view)
        return;
    board->lineup.guarded = true;
    board->lineup.guarded_ms = board->now_ms;
    lineup_admit(&board->lineup, board->now_ms);
}

const struct view queue_view = {
    .name = "Queue",
    .actions = queue_actions,
    .draw = draw,
    .move = move_cursor,
    .hint = queue_keys_hint,
    .panes = count_panes,
    .enter = enter,
};
