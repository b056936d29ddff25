#include "tui/dashboard/widgets/dialog.h"

#include "share/base/memory.h"

#include <stdarg.h>
#include <sys/param.h>

enum { WIDEST = 104, PADDED_FROM_COLUMNS = 60 };

struct dialog *dialog_open(struct board *board, const char *format, ...)
{
    dialog_close(board);
    struct dialog *dialog = board->dialog = memory_new(sizeof *dialog);
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&dialog->title, format, arguments) < 0)
        dialog->title = string_copy("");
    va_end(arguments);
    dialog->token = ++board->last_token;
    return dialog;
}

void dialog_close(struct board *board)
{
    AUTO_FREE struct dialog *dialog = TAKE(board->dialog);
    if (!dialog)
        return;
    free(dialog->title);
    free(dialog->yes);
    free(dialog->text);
    page_release(&dialog->page);
    choice_release(&dialog->choice);
}

struct dialog *dialog_refill(struct board *board, const struct call *call,
                             struct json_object *reply)
{
    struct dialog *dialog = board->dialog;
    if (!dialog || dialog->token != call->token)
        return NULL;
    page_release(&dialog->page);
    if (json_get_bool(reply, "ok"))
        return dialog;
    AUTO_FREE char *why = label_field(reply, "error");
    page_add(&dialog->page, NULL, STYLE_ALARM, why);
    return NULL;
}

static struct area draw_frame(struct area area, const struct page *page, int least_rows)
{
    int padding = area.columns >= PADDED_FROM_COLUMNS;
    int columns = MIN(area.columns - 4 * padding, WIDEST);
    size_t needed = page_rows(page, columns - 2 - 2 * padding);
    if (needed + 2 > (size_t)area.rows)
        columns = area.columns;
    int rows = (int)MIN(MAX(needed, (size_t)least_rows) + 2, (size_t)area.rows);
    struct area outer = { area.top + (area.rows - rows) / 3,
                          area.left + (area.columns - columns) / 2, rows, columns };
    canvas_dim(area);
    canvas_clear(outer);
    struct area inside = canvas_frame(outer, STYLE_KEY);
    inside.left += padding;
    inside.columns -= 2 * padding;
    return inside;
}

void dialog_draw_page(struct board *board, struct area area, const char *title,
                      const struct page *page, size_t *top, int least_rows)
{
    struct area inside = draw_frame(area, page, least_rows);
    size_t total = page_rows(page, inside.columns), room = (size_t)inside.rows;
    *top = MIN(*top, total > room ? total - room : 0);
    board->page_rows = inside.rows;
    struct pen pen = canvas_title(inside, title, true);
    if (total > room) {
        AUTO_FREE char *where = string_format(" %zu-%zu of %zu ", *top + 1, *top + room, total);
        pen_right(&pen, STYLE_WARN, where, 0);
    }
    page_draw(page, inside, *top);
}

static void draw(struct board *board, struct area area)
{
    struct dialog *dialog = board->dialog;
    dialog_draw_page(board, area, dialog->title, &dialog->page, &dialog->top, 1);
}

static void scroll_by(struct board *board, long rows)
{
    board->dialog->top = (size_t)MAX((long)board->dialog->top + rows, 0);
}

static void page_down(struct board *board)
{
    scroll_by(board, board->page_rows);
}

static void confirm(struct board *board)
{
    if (!board->dialog->confirmed)
        return;
    board->dialog->confirmed(board, board->dialog);
    dialog_close(board);
}

static void dismiss(struct board *board)
{
    if (board->dialog->confirmed)
        board_flash(board, STYLE_WARN, "y confirms, and Esc cancels");
    else
        dialog_close(board);
}

static void hint(struct board *board, struct pen *pen)
{
    if (board->dialog->yes)
        pen_hint(pen, "y", board->dialog->yes);
    pen_hint(pen, "Esc", board->dialog->yes ? "cancel" : "close");
    pen_hint(pen, "j/k", "scroll");
}

static const struct action actions[] = {
    { .keys = { 'y' }, .run = confirm },
    { .keys = { PRESS_ESCAPE, 'q', 'n', '?' }, .run = dialog_close },
    { .keys = { PRESS_ENTER }, .run = dismiss },
    { .keys = { ' ' }, .run = page_down },
    { .run = NULL },
};

const struct view dialog_view = {
    .actions = actions,
    .draw = draw,
    .move = scroll_by,
    .hint = hint,
};
