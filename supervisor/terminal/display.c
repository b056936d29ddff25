#include "supervisor/terminal/display.h"

#include "supervisor/terminal/paint.h"

#include <string.h>
#include <sys/param.h>

enum { SMALLEST = 2, MOST_ROWS = 500, MOST_COLUMNS = 1000 };

static void bound_size(int *rows, int *columns)
{
    *rows = *rows ? MIN(MAX(*rows, SMALLEST), MOST_ROWS) : 24;
    *columns = *columns ? MIN(MAX(*columns, SMALLEST), MOST_COLUMNS) : 80;
}

void display_init(struct display *display, int rows, int columns)
{
    bound_size(&rows, &columns);
    *display = (struct display){ .canvas = canvas_new(rows, columns), .version = 1 };
}

void display_release(struct display *display)
{
    canvas_free(display->canvas);
}

void display_resize(struct display *display, int rows, int columns)
{
    struct canvas *old = display->canvas;
    bound_size(&rows, &columns);
    if (rows == old->rows && columns == old->columns)
        return;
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
    modes_note(&display->modes, token);
    canvas_take(display->canvas, token);
    display->version++;
}

void display_add_leave(const struct display *display, struct buffer *out)
{
    AUTO_BUFFER struct buffer pen = { 0 };
    modes_add_undo(&display->modes, out);
    paint_pen(display->canvas, &pen);
    if (pen.length || display->modes.alternate)
        buffer_add_text(out, "\033[m");
}

void display_add_enter(const struct display *display, bool whole, struct buffer *out)
{
    const struct canvas *canvas = display->canvas;
    modes_add_screen(&display->modes, out);
    if (display->modes.alternate)
        buffer_add_text(out, "\033[H");
    if (display->modes.alternate || whole)
        paint_cells(canvas, canvas->rows, canvas->columns, out);
    modes_add_rest(&display->modes, out);
    paint_pen(canvas, out);
}

void display_describe(const struct display *display, struct json_object *reply)
{
    struct json_object *cursor = NULL;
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
