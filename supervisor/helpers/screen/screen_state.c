#include "supervisor/helpers/screen/screen_state.h"

#include "supervisor/helpers/screen/paint.h"

#include <string.h>
#include <sys/param.h>

enum { MIN_SIZE = 2, MAX_ROWS = 500, MAX_COLUMNS = 1000, MAX_BACKLOG = 256 << 10 };

enum { SHIFT_OUT = 0x0e, SHIFT_IN = 0x0f };

static void bound_size(int *rows, int *columns)
{
    *rows = *rows ? MIN(MAX(*rows, MIN_SIZE), MAX_ROWS) : 24;
    *columns = *columns ? MIN(MAX(*columns, MIN_SIZE), MAX_COLUMNS) : 80;
}

void screen_state_init(struct screen_state *screen, int rows, int columns)
{
    bound_size(&rows, &columns);
    *screen = (struct screen_state){ .emulator = vterm_screen_new(rows, columns), .version = 1 };
}

void screen_state_release(struct screen_state *screen)
{
    vterm_screen_free(screen->emulator);
    buffer_release(&screen->backlog);
}

/* Whether the token can be deferred: if it scrolls off unseen, only its text attributes matter. */
static bool can_wait(const struct screen_state *screen, const struct token *token)
{
    if (screen->modes.top > 1 || screen->modes.bottom || screen->emulator->scrolled_off)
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

void screen_state_flush(struct screen_state *screen)
{
    struct buffer *backlog = &screen->backlog;
    if (!backlog->length)
        return;
    size_t unseen = count_unseen(backlog, screen->emulator->rows);
    struct escape_scanner scanner = { 0 };
    escape_scanner_feed(&scanner, backlog->data, unseen, take_pen, screen->emulator);
    escape_scanner_release(&scanner);
    vterm_screen_write(screen->emulator, backlog->data + unseen, backlog->length - unseen);
    buffer_resize(backlog, 0);
}

void screen_state_resize(struct screen_state *screen, int rows, int columns)
{
    struct vterm_screen *old = screen->emulator;
    bound_size(&rows, &columns);
    if (rows == old->rows && columns == old->columns)
        return;
    screen_state_flush(screen);
    screen->modes.top = screen->modes.bottom = 0;

    AUTO_BUFFER struct buffer shown = { 0 };
    AUTO_BUFFER struct buffer beneath = { 0 };
    paint_cells(old, rows, columns, &shown);
    modes_add_rest(&screen->modes, &shown);
    paint_pen(old, &shown);
    if (old->alternate) {
        vterm_screen_write(old, "\033[?1049l", strlen("\033[?1049l"));
        paint_cells(old, rows, columns, &beneath);
        buffer_add_text(&beneath, "\033[?1049h\033[H");
    }
    vterm_screen_free(old);
    screen->emulator = vterm_screen_new(rows, columns);
    vterm_screen_write(screen->emulator, buffer_text(&beneath), beneath.length);
    vterm_screen_write(screen->emulator, shown.data, shown.length);
    screen->version++;
}

void screen_state_take(struct screen_state *screen, const struct token *token)
{
    screen->version++;
    if (can_wait(screen, token)) {
        buffer_add(&screen->backlog, token->bytes, token->size);
        if (screen->backlog.length > MAX_BACKLOG)
            screen_state_flush(screen);
        return;
    }
    screen_state_flush(screen);
    modes_note(&screen->modes, token);
    vterm_screen_take(screen->emulator, token);
}

void screen_state_add_leave(struct screen_state *screen, struct buffer *out)
{
    AUTO_BUFFER struct buffer pen = { 0 };
    screen_state_flush(screen);
    modes_add_undo(&screen->modes, out);
    paint_pen(screen->emulator, &pen);
    if (pen.length || screen->modes.alternate)
        buffer_add_text(out, "\033[m");
}

void screen_state_add_enter(struct screen_state *screen, bool whole, struct buffer *out)
{
    const struct vterm_screen *emulator = screen->emulator;
    screen_state_flush(screen);
    modes_add_screen(&screen->modes, out);
    if (screen->modes.alternate)
        buffer_add_text(out, "\033[H");
    if (screen->modes.alternate || whole)
        paint_cells(emulator, emulator->rows, emulator->columns, out);
    modes_add_rest(&screen->modes, out);
    paint_pen(emulator, out);
}

void screen_state_describe(struct screen_state *screen, struct json_object *reply)
{
    struct json_object *cursor = NULL;
    screen_state_flush(screen);
    if (modes_show_cursor(&screen->modes)) {
        VTermPos at = vterm_screen_cursor(screen->emulator);
        cursor = json_object_new_array();
        json_object_array_add(cursor, json_object_new_int(at.row));
        json_object_array_add(cursor, json_object_new_int(at.col));
    }
    json_set_int(reply, "version", (int64_t)screen->version);
    json_set_int(reply, "rows", screen->emulator->rows);
    json_set_int(reply, "columns", screen->emulator->columns);
    json_object_object_add(reply, "cursor", cursor);
    json_object_object_add(reply, "lines", paint_spans(screen->emulator));
}
