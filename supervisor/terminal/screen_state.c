#include "supervisor/terminal/screen_state.h"

#include "supervisor/terminal/paint.h"

#include <string.h>
#include <sys/param.h>

enum { SMALLEST = 2, MAX_ROWS = 500, MAX_COLUMNS = 1000, MAX_BACKLOG = 256 << 10 };

enum { SHIFT_OUT = 0x0e, SHIFT_IN = 0x0f };

static void bound_size(int *rows, int *columns)
{
    *rows = *rows ? MIN(MAX(*rows, SMALLEST), MAX_ROWS) : 24;
    *columns = *columns ? MIN(MAX(*columns, SMALLEST), MAX_COLUMNS) : 80;
}

void display_init(struct display *display, int rows, int columns)
{
    bound_size(&rows, &columns);
    *display = (struct display){ .canvas = canvas_new(rows, columns), .version = 1 };
}

void display_release(struct display *display)
{
    canvas_free(display->canvas);
    buffer_release(&display->backlog);
}

/* Of what scrolls away unseen, only its effect on the pen is left. */
static bool can_wait(const struct display *display, const struct token *token)
{
    if (display->modes.top > 1 || display->modes.bottom)
        return false;
    if (token->type == TOKEN_TEXT)
        return !memchr(token->bytes, SHIFT_IN, token->size) &&
               !memchr(token->bytes, SHIFT_OUT, token->size);
    return token_is_csi(token, 0, 0, 'm') || token_is_csi(token, 0, 0, 'K');
}

static void take_pen(const struct token *token, void *canvas)
{
    if (token_is_csi(token, 0, 0, 'm'))
        canvas_take(canvas, token);
}

/* Scrolling is most of libvterm's work. From any row, two screens of lines leave nothing of what
 * came before them. */
static size_t count_unseen(const struct buffer *backlog, int rows)
{
    int lines = 0;
    for (size_t at = backlog->length; at > 1; at--)
        if (backlog->data[at - 1] == '\n' && ++lines > 2 * rows && backlog->data[at - 2] == '\r')
            return at - 2;
    return 0;
}

static void settle(struct display *display)
{
    struct buffer *backlog = &display->backlog;
    if (!backlog->length)
        return;
    size_t unseen = count_unseen(backlog, display->canvas->rows);
    struct scanner scanner = { 0 };
    scanner_feed(&scanner, backlog->data, unseen, take_pen, display->canvas);
    scanner_release(&scanner);
    canvas_write(display->canvas, backlog->data + unseen, backlog->length - unseen);
    buffer_resize(backlog, 0);
}

void display_resize(struct display *display, int rows, int columns)
{
    struct canvas *old = display->canvas;
    bound_size(&rows, &columns);
    if (rows == old->rows && columns == old->columns)
        return;
    settle(display);
    display->modes.top = display->modes.bottom = 0;

    AUTO_BUFFER struct buffer shown = { 0 };
    AUTO_BUFFER struct buffer beneath = { 0 };
    paint_cells(old, rows, columns, &shown);
    modes_add_rest(&display->modes, &shown);
    paint_pen(old, &shown);
    if (old->alternate) {
        canvas_write(old, "\033[?1049l", strlen("\033[?1049l"));
        paint_cells(old, rows, columns, &beneath);
        buffer_add_text(&beneath, "\033[?1049h\033[H");
    }
    canvas_free(old);
    display->canvas = canvas_new(rows, columns);
    canvas_write(display->canvas, buffer_text(&beneath), beneath.length);
    canvas_write(display->canvas, shown.data, shown.length);
    display->version++;
}

void display_take(struct display *display, const struct token *token)
{
    display->version++;
    if (can_wait(display, token)) {
        buffer_add(&display->backlog, token->bytes, token->size);
        if (display->backlog.length > MAX_BACKLOG)
            settle(display);
        return;
    }
    settle(display);
    modes_note(&display->modes, token);
    canvas_take(display->canvas, token);
}

void display_add_leave(struct display *display, struct buffer *out)
{
    AUTO_BUFFER struct buffer pen = { 0 };
    settle(display);
    modes_add_undo(&display->modes, out);
    paint_pen(display->canvas, &pen);
    if (pen.length || display->modes.alternate)
        buffer_add_text(out, "\033[m");
}

void display_add_enter(struct display *display, bool whole, struct buffer *out)
{
    const struct canvas *canvas = display->canvas;
    settle(display);
    modes_add_screen(&display->modes, out);
    if (display->modes.alternate)
        buffer_add_text(out, "\033[H");
    if (display->modes.alternate || whole)
        paint_cells(canvas, canvas->rows, canvas->columns, out);
    modes_add_rest(&display->modes, out);
    paint_pen(canvas, out);
}

void display_describe(struct display *display, struct json_object *reply)
{
    struct json_object *cursor = NULL;
    settle(display);
    if (modes_show_cursor(&display->modes)) {
        VTermPos at = canvas_cursor(display->canvas);
        cursor = json_object_new_array();
        json_object_array_add(cursor, json_object_new_int(at.row));
        json_object_array_add(cursor, json_object_new_int(at.col));
    }
    json_set_int(reply, "version", (int64_t)display->version);
    json_set_int(reply, "rows", display->canvas->rows);
    json_set_int(reply, "columns", display->canvas->columns);
    json_object_object_add(reply, "cursor", cursor);
    json_object_object_add(reply, "lines", paint_spans(display->canvas));
}
