#include "tui/dashboard/model/state.h"

#include <stdarg.h>
#include <sys/param.h>

enum { FLASH_MS = 5000, OPENING_MS = 400, ALL_PANES_COLUMNS = 80, ALL_PANES_ROWS = 24 };

void state_flash(struct dashboard *dashboard, enum draw_style style, const char *format, ...)
{
    free(dashboard->flash);
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&dashboard->flash, format, arguments) < 0)
        dashboard->flash = NULL;
    va_end(arguments);
    dashboard->flash_style = style;
    dashboard->flash_until_ms =
        dashboard->now_ms + (style == STYLE_ALARM ? 2 * FLASH_MS : FLASH_MS);
}

bool state_check_reply(struct dashboard *dashboard, struct json_object *reply, const char *what)
{
    if (json_get_bool(reply, "ok"))
        return true;
    AUTO_FREE char *why = label_field(reply, "error");
    state_flash(dashboard, STYLE_ALARM, "Cannot %s: %s", what, why);
    return false;
}

void state_build_rows(struct dashboard *dashboard, size_t room)
{
    struct queue_cursor *queue = &dashboard->queue;
    size_t before = queue->cursor;
    if (!dashboard->requests.changed && room == queue->room)
        return;
    queue_cursor_build(queue, &dashboard->requests, room, dashboard->now_ms);
    /* When rows come or go above it, the cursor's row keeps its place on the screen if it can. */
    long top = (long)dashboard->queue_top + (long)queue->cursor - (long)before;
    dashboard->queue_top = (size_t)MAX(top, 0);
}

void state_offer_to_mouse(struct dashboard *dashboard, struct mouse_target target)
{
    if (dashboard->target_count < MAX_MOUSE_TARGETS)
        dashboard->targets[dashboard->target_count++] = target;
}

void state_offer_list(struct dashboard *dashboard, struct area inside, int pane,
                      struct scroller scroller, size_t count)
{
    state_offer_to_mouse(dashboard,
                         (struct mouse_target){ inside, pane, scroller, .count = count });
}

void state_wake_at(struct dashboard *dashboard, int64_t steady_ms)
{
    dashboard->wake_ms = MIN(dashboard->wake_ms, steady_ms);
}

void state_show_view(struct dashboard *dashboard, const struct dashboard_view *view)
{
    while (dashboard->subview_count)
        state_close_subview(dashboard);
    if (view->enter)
        view->enter(dashboard);
    dashboard->view = view;
    dashboard->pane = 0;
}

const struct dashboard_view *state_front(const struct dashboard *dashboard)
{
    size_t count = dashboard->subview_count;
    return count ? dashboard->subviews[count - 1].view : dashboard->view;
}

void state_open_subview(struct dashboard *dashboard, const struct dashboard_view *view)
{
    for (size_t i = 0; i < dashboard->subview_count; i++)
        while (dashboard->subviews[i].view == view && dashboard->subview_count > i)
            state_close_subview(dashboard);
    dashboard->subviews[dashboard->subview_count].view = view;
    dashboard->subviews[dashboard->subview_count++].pane_below = dashboard->pane;
    dashboard->pane = 0;
}

/* The queue was out of sight, so the row under its cursor is guarded. */
void state_close_subview(struct dashboard *dashboard)
{
    dashboard->pane = dashboard->subviews[--dashboard->subview_count].pane_below;
    dashboard->queue.guarded = true;
    dashboard->queue.guarded_ms = dashboard->now_ms;
}

void state_release_activity(struct activity_row *row)
{
    json_object_put(row->row);
    run_step_row_release(&row->step);
    free(row->run_name);
}

bool state_is_opening(const struct dashboard *dashboard)
{
    return !dashboard->last_key && dashboard->now_ms - dashboard->opened_ms < OPENING_MS;
}

bool state_fits_all_panes(const struct dashboard *dashboard)
{
    return dashboard->screen.columns >= ALL_PANES_COLUMNS &&
           dashboard->screen.rows >= ALL_PANES_ROWS;
}

struct hub_link *state_shown_machine(const struct dashboard *dashboard)
{
    return &dashboard->links[dashboard->machine];
}

static void on_missed_counted(struct dashboard *dashboard, const struct hub_call *call,
                              struct json_object *reply)
{
    call->link->missed = label_count(reply, "count");
}

void state_count_missed(struct hub_link *link)
{
    /* With one count running and one queued behind it, a third would find nothing newer. */
    int asked = 0;
    for (const struct hub_call *call = link->calls; call; call = call->next)
        if (call->replied == on_missed_counted && ++asked == 2)
            return;
    hub_link_call(link, hub_link_message("count_missed"),
                  (struct hub_call){ .replied = on_missed_counted });
}

void state_release(struct dashboard *dashboard)
{
    for (size_t i = 0; i < dashboard->activity_count; i++)
        state_release_activity(&dashboard->activity[i]);
    run_timeline_release(&dashboard->timeline);
    queue_cursor_release(&dashboard->queue);
    requests_release(&dashboard->requests);
    known_runs_release(&dashboard->runs);
    for (size_t i = 0; i < dashboard->link_count; i++)
        hub_link_release(&dashboard->links[i]);
    free(dashboard->links);
    free(dashboard->flash);
}
