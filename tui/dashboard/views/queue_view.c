#include "tui/dashboard/views/queue_view.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/views/history_rows.h"
#include "tui/dashboard/views/question_panes.h"
#include "tui/dashboard/views/run_list.h"

#include <inttypes.h>
#include <sys/param.h>

enum { AGE_WIDTH = 5, NARROW_COLUMNS = 44 };
enum { LEAST_LIST_ROWS = 3, EMPTY_LIST_ROWS = 7, QUESTION_ROWS = 10, LEAST_ACTIVITY_ROWS = 2 };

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

static void draw_row(struct pen *pen, const struct queue_row *row, int run_width, bool cursor,
                     bool under_step)
{
    const struct request_group *group = row->group;
    bool head = row->type == ROW_SINGLE || row->type == ROW_GROUP;
    pen_text(pen, STYLE_KEY, cursor ? ">" : " ");
    if (row->type == ROW_LATE) {
        pen_format(pen, STYLE_WARN, "    +%zu new, not included (r adds %s)", group->late,
                   group->late == 1 ? "it" : "them");
        return;
    }
    if (row->type == ROW_STEP) {
        pen->column += 3;
        if (run_width)
            pen_cell(pen, STYLE_PLAIN, group->run->label, run_width, CUT_MIDDLE);
        pen_format(pen, STYLE_STRONG, "step %" PRId64 " ", group->step);
        pen_text(pen, STYLE_READ, group->step_title);
        return;
    }
    pen_text(pen, group->sensitive ? STYLE_ALARM : STYLE_KEY, mark_sign(row));
    draw_tail(pen, row);
    const char *fold = row->open ? draw_symbol("▾", "v") : draw_symbol("▸", "+");
    pen_cell(pen, STYLE_DIM, row->type == ROW_GROUP ? fold : "", 1, CUT_END);
    if (run_width && head && under_step)
        pen_cell(pen, STYLE_DIM, draw_symbol(" └", " `-"), run_width, CUT_END);
    else if (run_width)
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

static void scroll_to_cursor(struct dashboard *dashboard, int rows)
{
    const struct queue_cursor *queue = &dashboard->queue;
    struct scroller scroller = { queue->cursor, dashboard->queue_top };
    const struct queue_row *row = queue_cursor_row(queue);
    if (queue->cursor && queue->rows[queue->cursor - 1].type == ROW_STEP)
        scroller.top = MIN(scroller.top, queue->cursor - 1);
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
    const struct request_group *step = NULL; /* whose row is in sight */
    for (int i = 0; i < inside.rows && dashboard->queue_top + (size_t)i < queue->count; i++) {
        size_t index = dashboard->queue_top + (size_t)i;
        struct pen pen = pen_at(inside, i);
        const struct queue_row *row = &queue->rows[index];
        step = row->type == ROW_STEP                   ? row->group
               : requests_share_step(step, row->group) ? step
                                                       : NULL;
        draw_row(&pen, row, run_width, index == queue->cursor, step);
        if (index == queue->cursor)
            draw_highlight(inside, i);
    }
    if (!queue->count)
        draw_empty(dashboard, inside);
    draw_scrollbar(inside, dashboard->queue_top, queue->count);
    draw_list_title(dashboard, inside);
    state_offer_list(dashboard, inside, -1,
                     (struct scroller){ queue->cursor, dashboard->queue_top }, queue->count);
}

static void draw_one_pane(struct dashboard *dashboard, struct area area)
{
    state_build_rows(dashboard, (size_t)MAX(area.rows - 2, 1));
    scroll_to_cursor(dashboard, area.rows - 2);
    const struct queue_row *row = queue_cursor_row(&dashboard->queue);
    AUTO_QUESTION_PANES struct question_panes panes = { 0 };
    if (dashboard->pane == PANE_ACTIVITY) {
        history_rows_draw_activity(dashboard, area);
    } else if (dashboard->pane == PANE_RUNS) {
        run_list_draw_live(dashboard, draw_frame(area, STYLE_DIM));
    } else if (dashboard->pane == PANE_DETAIL && row) {
        question_panes_fill(&panes, row, area.columns, area.rows - 1);
        question_panes_draw(&panes, &dashboard->preview, area);
    } else {
        draw_list(dashboard, draw_frame(area, STYLE_DIM));
    }
}

/* The panes lie one below the other, and neighbours share an edge. The list takes the rows that it
 * needs, up to a limit, and the question comes next. Runs and Activity get what is left. */
static void draw(struct dashboard *dashboard, struct area area)
{
    if (!state_fits_all_panes(dashboard)) {
        draw_one_pane(dashboard, area);
        return;
    }
    int list_rows = (area.rows - QUESTION_ROWS) / 2;
    state_build_rows(dashboard, (size_t)list_rows);
    const struct queue_row *row = queue_cursor_row(&dashboard->queue);
    list_rows = row ? (int)MIN(dashboard->queue.count, (size_t)list_rows) : EMPTY_LIST_ROWS;
    int below = area.rows - 2 - list_rows;
    AUTO_QUESTION_PANES struct question_panes panes = { 0 };
    if (row)
        question_panes_fill(&panes, row, area.columns, below);
    int yielded =
        MAX(MIN(question_panes_least_height(&panes) - below, list_rows - LEAST_LIST_ROWS), 0);
    list_rows -= yielded;
    below += yielded;
    scroll_to_cursor(dashboard, list_rows);

    int spare = below - question_panes_height(&panes);
    int runs = MIN(MAX((int)run_list_live_rows(dashboard), 1), MAX(area.rows / 6, 3)) + 1;
    runs = spare >= runs ? runs : 0;
    int activity = runs && spare - runs > LEAST_ACTIVITY_ROWS ? spare - runs : 0;
    runs = runs ? spare - activity : 0;
    int top = area.top + list_rows + 1, question = below - runs - activity;

    struct area list =
        draw_frame((struct area){ area.top, 0, list_rows + 2, area.columns }, STYLE_DIM);
    draw_list(dashboard, list);
    if (row)
        question_panes_draw(&panes, &dashboard->preview,
                            (struct area){ top, 0, question + 1, area.columns });
    state_offer_to_mouse(dashboard, (struct mouse_target){ { top, 0, question, area.columns },
                                                           -1,
                                                           .wheel_keys = { 'K', 'J' } });
    top += question;
    if (runs)
        run_list_draw_live(dashboard,
                           draw_frame((struct area){ top, 0, runs + 1, area.columns }, STYLE_DIM));
    if (activity)
        history_rows_draw_activity(dashboard,
                                   (struct area){ top + runs, 0, activity + 1, area.columns });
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
