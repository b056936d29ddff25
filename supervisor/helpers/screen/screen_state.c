#include "supervisor/helpers/screen/screen_state.h"

#include "supervisor/helpers/screen/paint.h"

#include <string.h>
#include <sys/param.h>

enum { SMALLEST = 2, MAX_ROWS = 500, MAX_COLUMNS = 1000, MAX_BACKLOG = 256 << 10 };

enum { SHIFT_OUT = 0x0e, SHIFT_IN = 0x0f };

static void bound_size(int *rows, int *columns)
{
    *rows = *rows ? MIN(MAX(*rows, SMALLEST), MAX_ROWS) : 24;
    *columns = *columns ? MIN(MAX(*columns, SMALLEST), MAX_COLUMNS) : 80;
}

void screen_state_init(struct screen_state *display, int rows, int columns)
{
    bound_size(&rows, &columns);
    *display = (struct screen_state){ .emulator = vterm_screen_new(rows, columns), .version = 1 };
}

void screen_state_release(struct screen_state *display)
{
    vterm_screen_free(display->emulator);
    buffer_release(&display->backlog);
}

/* Of what scrolls away unseen, only its effect on the pen is left. */
static bool can_wait(const struct screen_state *display, const struct token *token)
{
    if (display->modes.top > 1 || display->modes.bottom)
        return false;
    if (token->type == TOKEN_TEXT)
        return !memchr(token->bytes, SHIFT_IN, token->size) &&
               !memchr(token->bytes, SHIFT_OUT, token->size);
    return token_is_csi(token, 0, 0, 'm') || token_is_csi(token, 0, 0, 'K');
}

static void take_pen(const struct token *token, void *emulator)
{
    if (token_is_csi(token, 0, 0, 'm'))
        vterm_screen_take(emulator, token);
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

static void flush_backlog(struct screen_state *display)
{
    struct buffer *backlog = &display->backlog;
    if (!backlog->length)
        return;
    size_t unseen = count_unseen(backlog, display->emulator->rows);
    struct escape_scanner scanner = { 0 };
    escape_scanner_feed(&scanner, backlog->data, unseen, take_pen, display->emulator);
    escape_scanner_release(&scanner);
    vterm_screen_write(display->emulator, backlog->data + unseen, backlog->length - unseen);
    buffer_resize(backlog, 0);
}

void screen_state_resize(struct screen_state *display, int rows, int columns)
{
    struct vterm_screen *old = display->emulator;
    bound_size(&rows, &columns);
    if (rows == old->rows && columns == old->columns)
        return;
    flush_backlog(display);
    display->modes.top = display->modes.bottom = 0;

    AUTO_BUFFER struct buffer shown = { 0 };
    AUTO_BUFFER struct buffer beneath = { 0 };
    paint_cells(old, rows, columns, &shown);
    modes_add_rest(&display->modes, &shown);
    paint_pen(old, &shown);
    if (old->alternate) {
        vterm_screen_write(old, "\033[?1049l", strlen("\033[?1049l"));
        paint_cells(old, rows, columns, &beneath);
        buffer_add_text(&beneath, "\033[?1049h\033[H");
    }
    vterm_screen_free(old);
    display->emulator = vterm_screen_new(rows, columns);
    vterm_screen_write(display->emulator, buffer_text(&beneath), beneath.length);
    vterm_screen_write(display->emulator, shown.data, shown.length);
    display->version++;
}

void screen_state_take(struct screen_state *display, const struct token *token)
{
    display->version++;
    if (can_wait(display, token)) {
        buffer_add(&display->backlog, token->bytes, token->size);
        if (display->backlog.length > MAX_BACKLOG)
            flush_backlog(display);
        return;
    }
    flush_backlog(display);
    modes_note(&display->modes, token);
    vterm_screen_take(display->emulator, token);
}

void screen_state_add_leave(struct screen_state *display, struct buffer *out)
{
    AUTO_BUFFER struct buffer pen = { 0 };
    flush_backlog(display);
    modes_add_undo(&display->modes, out);
    paint_pen(display->emulator, &pen);
    if (pen.length || display->modes.alternate)
        buffer_add_text(out, "\033[m");
}

void screen_state_add_enter(struct screen_state *display, bool whole, struct buffer *out)
{
    const struct vterm_screen *emulator = display->emulator;
    flush_backlog(display);
    modes_add_screen(&display->modes, out);
    if (display->modes.alternate)
        buffer_add_text(out, "\033[H");
    if (display->modes.alternate || whole)
        paint_cells(emulator, emulator->rows, emulator->columns, out);
    modes_add_rest(&display->modes, out);
    paint_pen(emulator, out);
}

void screen_state_describe(struct screen_state *display, struct json_object *reply)
{
    struct json_object *cursor = NULL;
    flush_backlog(display);
    if (modes_show_cursor(&display->modes)) {
        VTermPos at = vterm_screen_cursor(display->emulator);
        cursor = json_object_new_array();
        json_object_array_add(cursor, json_object_new_int(at.row));
        json_object_array_add(cursor, json_object_new_int(at.col));
    }
    json_set_int(reply, "version", (int64_t)display->version);
    json_set_int(reply, "rows", display->emulator->rows);
    json_set_int(reply, "columns", display->emulator->columns);
    json_object_object_add(reply, "cursor", cursor);
    json_object_object_add(reply, "lines", paint_spans(display->emulator));
}
