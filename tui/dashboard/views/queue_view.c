#include "tui/dashboard/views/queue_view.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/history_rows.h"
#include "tui/dashboard/views/request_detail.h"
#include "tui/dashboard/views/run_list.h"

#include <inttypes.h>
#include <sys/param.h>

enum { SIDE_BY_SIDE_COLUMNS = 110, COMPACT_DETAIL_ROWS = 5, AGE_WIDTH = 5, NARROW_COLUMNS = 44 };

static const char *mark_sign(const struct queue_row *row)
{
    size_t marked = row->type == ROW_GROUP ? row->group->marked : row->entry->marked;
    if (row->group->sensitive)
        return "!";
    if (row->type == ROW_GROUP && marked && marked < row->group->members)
        return "-";
    return marked ? draw_symbol("●", "*") : " ";
}

static void draw_tail(struct pen *pen, const struct queue_row *row)
{
    const struct queued_request *entry = row->entry;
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

static void draw_group(struct pen *pen, const struct queue_row *row)
{
    const struct request_group *group = row->group;
    AUTO_FREE char *count = string_format(" (%zu)", group->members);
    pen->end -= glyphs_width(count);
    pen_cut(pen, STYLE_STRONG, group->title, group->badge.cut);
    pen->end += glyphs_width(count);
    pen_text(pen, STYLE_STRONG, count);
    for (const struct queued_request *at = row->entry; !row->open && at; at = at->next) {
        if (pen->end - pen->column < 4)
            break;
        if (at->shown && !at->late)
            pen_format(pen, STYLE_DIM, " %s", requests_short_target(at));
    }
}

static void draw_row(struct pen *pen, const struct queue_row *row, int run_width, bool cursor)
{
    const struct request_group *group = row->group;
    bool head = row->type == ROW_SINGLE || row->type == ROW_GROUP;
    pen_text(pen, STYLE_KEY, cursor ? ">" : " ");
    if (row->type == ROW_LATE) {
        pen_format(pen, STYLE_WARN, "    +%zu new, not included (r adds %s)", group->late,
                   group->late == 1 ? "it" : "them");
        return;
    }
    pen_text(pen, group->sensitive ? STYLE_ALARM : STYLE_KEY, mark_sign(row));
    draw_tail(pen, row);
    const char *fold = row->open ? draw_symbol("▾", "v") : draw_symbol("▸", "+");
    pen_cell(pen, STYLE_DIM, row->type == ROW_GROUP ? fold : "", 1, CUT_END);
    if (run_width)
        pen_cell(pen, STYLE_PLAIN, head ? group->run->label : "", run_width, CUT_MIDDLE);
    pen_cell(pen, group->badge.style, head ? group->badge.word : "", BADGE_WIDTH, CUT_END);
    enum draw_style style = row->entry->answered ? STYLE_DIM
                            : group->sensitive   ? STYLE_WARN
                                                 : STYLE_PLAIN;
    if (row->type == ROW_GROUP) {
        draw_group(pen, row);
        return;
    }
    if (!head)
        pen_format(pen, STYLE_DIM, " #%" PRId64 " ", row->entry->id);
    pen_cut(pen, style, head ? row->entry->target : requests_short_target(row->entry),
            group->badge.cut);
}

static void draw_empty(const struct dashboard *dashboard, struct area inside)
{
    AUTO_PAGE struct page page = { 0 };
    if (dashboard->requests.count) {
        page_format(&page, NULL, STYLE_WARN, "The filter hides all %zu; Esc clears it.",
                    dashboard->requests.count);
    } else if (known_runs_live(&dashboard->runs)) {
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

static void draw_list_title(const struct dashboard *dashboard, struct area inside)
{
    const struct queue_cursor *queue = &dashboard->queue;
    struct pen pen = draw_title(inside, "Queue", true);
    if (queue->marked)
        pen_format(&pen, STYLE_STRONG, "(%zu marked) ", queue->marked);
    if (queue->filter)
        pen_format(&pen, STYLE_WARN, "/%s: %zu of %zu ", queue->filter, queue->shown,
                   dashboard->requests.count);
    size_t end = dashboard->queue_top + (size_t)inside.rows;
    if (end < queue->count) {
        AUTO_FREE char *more = string_format(" %zu more below ", queue->count - end);
        pen_right(&pen, STYLE_DIM, more, 0);
    }
}

static void build(struct dashboard *dashboard, int rows)
{
    const struct queue_cursor *queue = &dashboard->queue;
    state_build_rows(dashboard, (size_t)MAX(rows, 1));
    struct scroller scroller = { queue->cursor, dashboard->queue_top };
    const struct queue_row *row = queue_cursor_row(queue);
    /* Scroll so that the row of late requests, just below the cursor, is in sight too. */
    if (row && row->group->late && !row->open && row->type != ROW_MEMBER) {
        scroller.cursor++;
        scroller_fit(&scroller, queue->count, rows);
        scroller.cursor--;
    }
    scroller_fit(&scroller, queue->count, rows);
    dashboard->queue_top = scroller.top;
    dashboard->page_rows = rows;
}

static void draw_list(struct dashboard *dashboard, struct area inside)
{
    const struct queue_cursor *queue = &dashboard->queue;
    int run_width = inside.columns < NARROW_COLUMNS ? 0 : known_runs_label_width(&dashboard->runs);
    for (int i = 0; i < inside.rows && dashboard->queue_top + (size_t)i < queue->count; i++) {
        size_t index = dashboard->queue_top + (size_t)i;
        struct pen pen = pen_at(inside, i);
        draw_row(&pen, &queue->rows[index], run_width, index == queue->cursor);
        if (index == queue->cursor)
            draw_highlight(inside, i);
    }
    if (!queue->count)
        draw_empty(dashboard, inside);
    draw_scrollbar(inside, dashboard->queue_top, queue->count);
    draw_list_title(dashboard, inside);
}

static void draw_detail(const struct dashboard *dashboard, struct area inside)
{
    const struct queue_row *row = queue_cursor_row(&dashboard->queue);
    struct pen title = draw_title(inside, "Detail", false);
    if (!row)
        return;
    if (row->type != ROW_GROUP)
        pen_format(&title, STYLE_DIM, "#%" PRId64 " ", row->entry->id);
    if (row->group->late)
        pen_format(&title, STYLE_WARN, "without %zu new ", row->group->late);
    request_detail_draw(
        row, (struct area){ inside.top, inside.left + 1, inside.rows, inside.columns - 2 });
}

static void draw_one_pane(struct dashboard *dashboard, struct area area)
{
    build(dashboard, area.rows - 2);
    if (dashboard->pane == PANE_ACTIVITY)
        history_rows_draw_activity(dashboard, area);
    else if (dashboard->pane == PANE_RUNS)
        run_list_draw_live(dashboard, draw_frame(area, STYLE_DIM));
    else if (dashboard->pane == PANE_DETAIL)
        draw_detail(dashboard, draw_frame(area, STYLE_DIM));
    else
        draw_list(dashboard, draw_frame(area, STYLE_DIM));
}

/* Adjacent panes overlap by one cell, so that they share a border. */
static void draw(struct dashboard *dashboard, struct area area)
{
    if (!state_fits_all_panes(dashboard)) {
        draw_one_pane(dashboard, area);
        return;
    }
    int run_rows = MIN(MAX((int)run_list_live_rows(dashboard), 1), MAX(area.rows / 6, 3));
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
    build(dashboard, list.rows - 2);
    if (!dashboard->queue.count) {
        list.rows = activity.top - list.top + 1;
        list.columns = area.columns;
    }
    runs = draw_frame(runs, STYLE_DIM);
    list = draw_frame(list, STYLE_DIM);
    if (dashboard->queue.count)
        detail = draw_frame(detail, STYLE_DIM);
    history_rows_draw_activity(dashboard, activity);
    run_list_draw_live(dashboard, runs);
    draw_list(dashboard, list);
    if (dashboard->queue.count)
        draw_detail(dashboard, detail);
}

static void move_cursor(struct dashboard *dashboard, long rows)
{
    queue_cursor_move(&dashboard->queue, rows);
}

static int count_panes(const struct dashboard *dashboard)
{
    return state_fits_all_panes(dashboard) ? 1 : QUEUE_PANES;
}

/* The cursor's row may have changed while another view was shown, so guard it. */
static void enter(struct dashboard *dashboard)
{
    if (dashboard->view == &queue_view)
        return;
    dashboard->queue.guarded = true;
    dashboard->queue.guarded_ms = dashboard->now_ms;
    queue_cursor_admit(&dashboard->queue, dashboard->now_ms);
}

const struct dashboard_view queue_view = {
    .name = "Queue",
    .actions = queue_actions,
    .draw = draw,
    .move = move_cursor,
    .hint = queue_keys_hint,
    .panes = count_panes,
    .enter = enter,
};
