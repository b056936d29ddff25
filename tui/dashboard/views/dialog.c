#include "tui/dashboard/views/dialog.h"

#include "share/base/memory.h"

#include <stdarg.h>
#include <sys/param.h>

enum { MAX_COLUMNS = 104, PADDED_FROM_COLUMNS = 60 };

struct dialog *dialog_open(struct dashboard *dashboard, const char *format, ...)
{
    dialog_close(dashboard);
    struct dialog *dialog = dashboard->dialog = memory_new(sizeof *dialog);
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&dialog->title, format, arguments) < 0)
        dialog->title = string_copy("");
    va_end(arguments);
    dialog->token = ++dashboard->last_token;
    return dialog;
}

void dialog_close(struct dashboard *dashboard)
{
    AUTO_FREE struct dialog *dialog = TAKE(dashboard->dialog);
    if (!dialog)
        return;
    free(dialog->title);
    free(dialog->yes);
    free(dialog->text);
    page_release(&dialog->page);
    selection_release(&dialog->selection);
}

struct dialog *dialog_refill(struct dashboard *dashboard, const struct hub_call *call,
                             struct json_object *reply)
{
    struct dialog *dialog = dashboard->dialog;
    if (!dialog || dialog->token != call->token)
        return NULL;
    page_release(&dialog->page);
    if (json_get_bool(reply, "ok"))
        return dialog;
    AUTO_FREE char *why = label_field(reply, "error");
    page_add(&dialog->page, NULL, STYLE_ALARM, why);
    return NULL;
}

static struct area draw_dialog_frame(struct area area, const struct page *page, int min_rows)
{
    int padding = area.columns >= PADDED_FROM_COLUMNS;
    int columns = MIN(area.columns - 4 * padding, MAX_COLUMNS);
    size_t needed = page_rows(page, columns - 2 - 2 * padding);
    if (needed + 2 > (size_t)area.rows)
        columns = area.columns;
    int rows = (int)MIN(MAX(needed, (size_t)min_rows) + 2, (size_t)area.rows);
    struct area outer = { area.top + (area.rows - rows) / 3,
                          area.left + (area.columns - columns) / 2, rows, columns };
    draw_dim(area);
    draw_clear(outer);
    struct area inside = draw_frame(outer, STYLE_KEY);
    inside.left += padding;
    inside.columns -= 2 * padding;
    return inside;
}

void dialog_draw_page(struct dashboard *dashboard, struct area area, const char *title,
                      const struct page *page, size_t *top, int min_rows)
{
    struct area inside = draw_dialog_frame(area, page, min_rows);
    size_t total = page_rows(page, inside.columns), room = (size_t)inside.rows;
    *top = MIN(*top, total > room ? total - room : 0);
    dashboard->page_rows = inside.rows;
    struct pen pen = draw_title(inside, title, true);
    if (total > room) {
        AUTO_FREE char *where = string_format(" %zu-%zu of %zu ", *top + 1, *top + room, total);
        pen_right(&pen, STYLE_WARN, where, 0);
    }
    page_draw(page, inside, *top);
}

static void draw(struct dashboard *dashboard, struct area area)
{
    struct dialog *dialog = dashboard->dialog;
    dialog_draw_page(dashboard, area, dialog->title, &dialog->page, &dialog->top, 1);
}

static void scroll_by(struct dashboard *dashboard, long rows)
{
    dashboard->dialog->top = (size_t)MAX((long)dashboard->dialog->top + rows, 0);
}

static void page_down(struct dashboard *dashboard)
{
    scroll_by(dashboard, dashboard->page_rows);
}

static void confirm(struct dashboard *dashboard)
{
    if (!dashboard->dialog->confirmed)
        return;
    dashboard->dialog->confirmed(dashboard, dashboard->dialog);
    dialog_close(dashboard);
}

static void dismiss(struct dashboard *dashboard)
{
    if (dashboard->dialog->confirmed)
        state_flash(dashboard, STYLE_WARN, "y confirms, and Esc cancels");
    else
        dialog_close(dashboard);
}

static void hint(struct dashboard *dashboard, struct pen *pen)
{
    if (dashboard->dialog->yes)
        pen_hint(pen, "y", dashboard->dialog->yes);
    pen_hint(pen, "Esc", dashboard->dialog->yes ? "cancel" : "close");
    pen_hint(pen, "j/k", "scroll");
}

static const struct key_action actions[] = {
    { .keys = { 'y' }, .run = confirm },
    { .keys = { PRESS_ESCAPE, 'q', 'n', '?' }, .run = dialog_close },
    { .keys = { PRESS_ENTER }, .run = dismiss },
    { .keys = { ' ' }, .run = page_down },
    { .run = NULL },
};

const struct dashboard_view dialog_view = {
    .actions = actions,
    .draw = draw,
    .move = scroll_by,
    .hint = hint,
};
