#include "tui/dashboard/screen_layout.h"

#include "share/base/memory.h"
#include "tui/dashboard/input.h"
#include "tui/dashboard/views/dialog.h"
#include "tui/dashboard/views/history_view.h"
#include "tui/dashboard/views/prompt.h"
#include "tui/dashboard/views/queue_view.h"
#include "tui/dashboard/views/rule_editor.h"
#include "tui/dashboard/views/rules_view.h"
#include "tui/dashboard/views/run_list.h"
#include "tui/dashboard/views/runs_view.h"

#include <inttypes.h>
#include <sys/param.h>

enum { TICK_MS = 1000, NAMED_TABS_COLUMNS = 48, BRAND_COLUMNS = 100 };

const struct dashboard_view *const screen_layout_views[VIEW_COUNT] = { &queue_view, &runs_view,
                                                                       &history_view, &rules_view };

const struct dashboard_view *screen_layout_top(const struct dashboard *dashboard)
{
    return dashboard->dialog    ? &dialog_view
           : dashboard->choices ? &rule_editor_view
                                : state_front(dashboard);
}

static void draw_tabs(struct dashboard *dashboard, struct pen *pen)
{
    if (dashboard->screen.columns >= BRAND_COLUMNS)
        pen_text(pen, STYLE_STRONG, " gatehouse ");
    for (size_t i = 0; i < VIEW_COUNT; i++) {
        const struct dashboard_view *view = screen_layout_views[i];
        bool current = view == dashboard->view;
        bool counted = view == &queue_view && dashboard->requests.count;
        bool named = current || dashboard->screen.columns >= NAMED_TABS_COLUMNS;
        enum draw_style style = current ? STYLE_CHOSEN : STYLE_PLAIN;
        int left = pen->column;
        pen_format(pen, current ? style : STYLE_KEY, "%c%zu", current ? '[' : ' ', i + 1);
        if (named)
            pen_format(pen, style, " %s", view->name);
        if (counted)
            pen_format(pen, current ? style : STYLE_WARN, named ? " %zu" : ":%zu",
                       dashboard->requests.count);
        pen_text(pen, style, current ? "]" : " ");
        struct area tab = { pen->row, left, 1, pen->column - left };
        if (!dashboard->dialog && !dashboard->choices)
            state_offer_to_mouse(dashboard,
                                 (struct mouse_target){ tab, -1, .click_key = '1' + (int)i });
    }
}

static void draw_status(struct pen *pen, enum draw_style style, char *text)
{
    pen_right(pen, style, text, 0);
    pen->end--;
    free(text);
}

static void draw_header(struct dashboard *dashboard)
{
    struct pen pen = pen_at(dashboard->screen, 0);
    draw_tabs(dashboard, &pen);
    pen.end--;
    int64_t missed = 0, oldest_ms = dashboard->queue.oldest_ms;
    bool audit_ok = true;
    for (size_t i = 0; i < dashboard->link_count; i++) {
        missed += dashboard->links[i].missed;
        audit_ok &= !dashboard->links[i].audit_error;
    }
    size_t down = run_list_links_down(dashboard);
    if (!audit_ok)
        draw_status(&pen, STYLE_ALARM, string_copy("HISTORY ERROR"));
    if (down)
        draw_status(&pen, STYLE_ALARM, string_format("%zu offline", down));
    if (missed)
        draw_status(&pen, STYLE_WARN, string_format("%" PRId64 " missed (m)", missed));
    if (dashboard->requests.count)
        draw_status(&pen, STYLE_DIM,
                    string_format("oldest %s", label_span(clock_wall_ms() - oldest_ms).text));
}

static void draw_hints(const struct dashboard *dashboard, struct pen *pen,
                       const struct key_action *actions)
{
    for (const struct key_action *action = actions; action->run; action++)
        if (action->hint && (!action->applies || action->applies(dashboard)))
            pen_hint(pen, action->name, action->hint);
}

static void draw_footer(struct dashboard *dashboard, struct pen *pen)
{
    const struct dashboard_view *top = screen_layout_top(dashboard);
    if (top == state_front(dashboard)) {
        const char *leave = dashboard->options->run ? "Ctrl-] back  ? help " : "? help ";
        pen_right(pen, STYLE_DIM, pen->end >= 80 ? leave : "?", 0);
    }
    if (dashboard->dialog && dashboard->dialog->actions)
        draw_hints(dashboard, pen, dashboard->dialog->actions);
    if (top->hint)
        top->hint(dashboard, pen);
    draw_hints(dashboard, pen, top->actions);
    if (top == state_front(dashboard))
        draw_hints(dashboard, pen, input_actions);
}

/* On the bottom edge, so that nothing moves when it comes and goes. */
static void draw_message(struct dashboard *dashboard, struct area body)
{
    struct pen pen = pen_at(body, body.rows - 1);
    pen.column++;
    pen.end--;
    if (dashboard->flash && dashboard->now_ms < dashboard->flash_until_ms) {
        pen_format(&pen, dashboard->flash_style, " %s ", dashboard->flash);
        state_wake_at(dashboard, dashboard->flash_until_ms);
        return;
    }
    for (size_t i = 0; i < dashboard->link_count; i++)
        if (dashboard->links[i].audit_error)
            pen_format(&pen, STYLE_ALARM, " %s ", dashboard->links[i].audit_error);
}

void screen_layout_paint(struct dashboard *dashboard)
{
    dashboard->wake_ms = INT64_MAX;
    dashboard->target_count = 0;
    struct area body = dashboard->screen = draw_begin();
    bool hinted = dashboard->options->hint && state_fits_all_panes(dashboard);
    body.top = body.rows > 4;
    body.rows = MAX(body.rows - body.top - 1 - hinted, 0);
    for (size_t i = 0; i < dashboard->runs.count; i++)
        dashboard->runs.items[i]->on_screen = false;
    if (state_front(dashboard) != &queue_view)
        state_build_rows(dashboard, dashboard->queue.room);
    state_front(dashboard)->draw(dashboard, body);
    run_list_refresh(dashboard);
    int64_t armed_ms =
        queue_cursor_armed_ms(&dashboard->queue, dashboard->key_ms, dashboard->now_ms);
    if (armed_ms)
        state_wake_at(dashboard, armed_ms);
    if (screen_layout_top(dashboard) != state_front(dashboard)) {
        dashboard->target_count = 0;
        screen_layout_top(dashboard)->draw(dashboard, body);
    }
    if (body.top)
        draw_header(dashboard);
    draw_message(dashboard, body);
    struct pen pen = pen_at(dashboard->screen, dashboard->screen.rows - 2);
    if (hinted)
        pen_format(&pen, STYLE_GOOD, " %s", dashboard->options->hint);
    pen = pen_at(dashboard->screen, dashboard->screen.rows - 1);
    if (dashboard->prompt)
        prompt_draw(dashboard, &pen);
    else
        draw_footer(dashboard, &pen);
    draw_show(dashboard->prompt ? &pen : NULL);
    tty_state_announce(&dashboard->tty, dashboard->requests.count, !state_is_opening(dashboard));
    if (run_list_live_rows(dashboard))
        state_wake_at(dashboard, dashboard->now_ms + TICK_MS - clock_wall_ms() % TICK_MS);
}
