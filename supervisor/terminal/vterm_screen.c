#include "supervisor/terminal/vterm_screen.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/terminal/modes.h"

#include <stdarg.h>
#include <sys/param.h>

enum { MAX_MARKS = 8, MAX_AT_ONCE = 1024, LARGEST_COUNT = 9999 };

static const char replacement[] = "\xef\xbf\xbd";

static void keep_answer(const char *bytes, size_t size, void *data)
{
    struct canvas *canvas = data;
    buffer_add(&canvas->answers, bytes, size);
}

/* libvterm records a property, such as the alternate screen, only if this accepts it. */
static int accept_property(VTermProp property, VTermValue *value, void *data)
{
    return 1;
}

struct canvas *canvas_new(int rows, int columns)
{
    static const VTermScreenCallbacks callbacks = { .settermprop = accept_property };
    struct canvas *canvas = memory_new(sizeof *canvas);
    canvas->rows = rows;
    canvas->columns = columns;
    canvas->vterm = vterm_new(rows, columns);
    vterm_set_utf8(canvas->vterm, true);
    vterm_output_set_callback(canvas->vterm, keep_answer, canvas);
    canvas->state = vterm_obtain_state(canvas->vterm);
    canvas->screen = vterm_obtain_screen(canvas->vterm);
    vterm_screen_set_callbacks(canvas->screen, &callbacks, NULL);
    vterm_screen_enable_altscreen(canvas->screen, true);
    vterm_screen_reset(canvas->screen, true);
    /* The saved cursor and pen are undefined until something is saved. */
    vterm_input_write(canvas->vterm, "\0337", 2);
    return canvas;
}

void canvas_free(struct canvas *canvas)
{
    vterm_free(canvas->vterm);
    buffer_release(&canvas->answers);
    free(canvas);
}

VTermPos canvas_cursor(const struct canvas *canvas)
{
    VTermPos cursor;
    vterm_state_get_cursorpos(canvas->state, &cursor);
    return cursor;
}

__attribute__((format(printf, 2, 3))) static void put(struct canvas *canvas, const char *format,
                                                      ...)
{
    char sequence[64];
    va_list values;
    va_start(values, format);
    int size = vsnprintf(sequence, sizeof sequence, format, values);
    va_end(values);
    vterm_input_write(canvas->vterm, sequence, size);
}

/* One at a time, since libvterm adds up the widths of the marks that it is given together. */
static void put_character(struct canvas *canvas, const char *bytes, size_t size)
{
    if (canvas->marks == MAX_MARKS)
        return;
    VTermPos before = canvas_cursor(canvas);
    vterm_input_write(canvas->vterm, bytes, size);
    canvas->marks = vterm_pos_cmp(before, canvas_cursor(canvas)) ? 0 : canvas->marks + 1;
    memmove(canvas->last, bytes, size);
    canvas->last_size = size;
}

static size_t put_ascii(struct canvas *canvas, const char *bytes, size_t size)
{
    size_t length = 0;
    while (length < MIN(size, MAX_AT_ONCE) && bytes[length] >= ' ' && bytes[length] <= '~')
        length++;
    if (!length)
        return 0;
    vterm_input_write(canvas->vterm, bytes, length);
    canvas->marks = 0;
    canvas->last[0] = bytes[length - 1];
    canvas->last_size = 1;
    return length;
}

static void take_text(struct canvas *canvas, const char *bytes, size_t size)
{
    for (size_t at = 0, length; at < size; at += MAX(length, 1)) {
        if ((length = put_ascii(canvas, bytes + at, size - at)))
            continue;
        uint32_t character;
        length = text_decode(bytes + at, size - at, &character);
        if (!length)
            put_character(canvas, replacement, strlen(replacement));
        else if (character >= 0xa0)
            put_character(canvas, bytes + at, length);
        else if (character >= '\b' && character <= 0x0f)
            vterm_input_write(canvas->vterm, bytes + at, 1);
    }
}

/* Returns the index of the colour's last value. */
static int take_colour(struct canvas *canvas, const struct token *token, int at)
{
    int which = token->values[at];
    int kind = token_value(token, at + 1, 0);
    int last = at + (kind == 5 ? 2 : kind == 2 ? 4 : 1);
    /* The form with colons may name a colour space before the channels. */
    if (kind == 2 && last + 1 < token->count && token->attached[last + 1])
        last++;
    if (last >= token->count || which == 58)
        return last;
    int ending = token_value(token, last, 0) & 0xff;
    if (kind == 5)
        put(canvas, "\033[%d;5;%dm", which, ending);
    else if (kind == 2)
        put(canvas, "\033[%d;2;%d;%d;%dm", which, token_value(token, last - 2, 0) & 0xff,
            token_value(token, last - 1, 0) & 0xff, ending);
    return last;
}

static void take_rendition(struct canvas *canvas, const struct token *token)
{
    for (int i = 0; i < token->count; i++) {
        int value = token_value(token, i, 0);
        if (token->attached[i] || (value >= 10 && value <= 19))
            continue;
        if (value == 38 || value == 48 || value == 58)
            i = take_colour(canvas, token, i);
        else if (value == 2)
            put(canvas, "\033[%dm", 10 + FAINT_FONT);
        else if (value == 22)
            put(canvas, "\033[22;10m");
        else if (value == 4 && i + 1 < token->count && token->attached[i + 1])
            put(canvas, "\033[%dm", token->values[i + 1] ? 4 : 24);
        else
            put(canvas, "\033[%dm", value);
    }
}

static void take_modes(struct canvas *canvas, const struct token *token)
{
    bool on = token->final == 'h';
    for (int i = 0; i < token->count; i++) {
        int mode = token->values[i];
        if (!token->leader && mode == 4) {
            put(canvas, "\033[4%c", token->final);
        } else if (token->leader == '?' && (mode == 6 || mode == 7)) {
            put(canvas, "\033[?%d%c", mode, token->final);
        } else if (token->leader == '?' && modes_is_alternate_screen(mode)) {
            put(canvas, "\033[?%d%c", mode == 1049 ? 1049 : 1047, token->final);
            canvas->alternate = on;
        }
    }
}

static void take_region(struct canvas *canvas, const struct token *token)
{
    int top = MAX(token_value(token, 0, 1), 1);
    int bottom = token_value(token, 1, 0);
    bottom = bottom ? MIN(bottom, canvas->rows) : canvas->rows;
    if (top < bottom)
        put(canvas, "\033[%d;%dr\033[H", top, bottom);
}

static void take_repeat(struct canvas *canvas, int count)
{
    char last[sizeof canvas->last];
    size_t size = canvas->last_size;
    memcpy(last, canvas->last, sizeof last);
    for (int i = 0; i < MIN(MAX(count, 1), canvas->columns); i++)
        take_text(canvas, last, size);
}

static void take_csi(struct canvas *canvas, const struct token *token)
{
    int first = MIN(token_value(token, 0, 0), LARGEST_COUNT);
    if (token_is_csi(token, 0, '!', 'p'))
        put(canvas, "\033[!p");
    else if (strchr("hl", token->final) && !token->intermediate)
        take_modes(canvas, token);
    else if (token->leader || token->intermediate)
        return;
    else if (token->final == 'm')
        take_rendition(canvas, token);
    else if (token->final == 'r')
        take_region(canvas, token);
    else if (token->final == 'b')
        take_repeat(canvas, first);
    else if (strchr("su", token->final))
        put(canvas, "\033%c", token->final == 's' ? '7' : '8');
    else if (strchr("Hf", token->final))
        put(canvas, "\033[%d;%dH", MAX(first, 1), MAX(token_value(token, 1, 1), 1));
    else if (strchr("JKcgn", token->final))
        put(canvas, "\033[%d%c", first, token->final);
    else if (strchr("@ABCDEFGILMPSTXZ`ade", token->final))
        put(canvas, "\033[%d%c", MAX(first, 1), token->final);
}

static void take_escape(struct canvas *canvas, const struct token *token)
{
    if (!token->intermediate && token->final == 'c') {
        put(canvas, "\033[?1047l\033c");
        canvas->alternate = false;
    } else if (token->intermediate ? strchr("()", token->intermediate) && strchr("0B", token->final)
                                   : strchr("78DEHM", token->final) != NULL) {
        vterm_input_write(canvas->vterm, token->bytes, token->size);
    }
}

void canvas_take(struct canvas *canvas, const struct token *token)
{
    if (token->type == TOKEN_TEXT)
        take_text(canvas, token->bytes, token->size);
    else if (token->type == TOKEN_CSI)
        take_csi(canvas, token);
    else if (token->type == TOKEN_ESCAPE)
        take_escape(canvas, token);
}

static void take_token(const struct token *token, void *canvas)
{
    canvas_take(canvas, token);
}

void canvas_write(struct canvas *canvas, const char *bytes, size_t size)
{
    struct scanner scanner = { 0 };
    scanner_feed(&scanner, bytes, size, take_token, canvas);
    scanner_release(&scanner);
}

static void add_character(struct buffer *out, uint32_t character)
{
    static const unsigned char leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_add_byte(out, (char)(leads[more] | character >> 6 * more));
    while (more--)
        buffer_add_byte(out, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

/* The right half of a wide character holds -1, and can outlive the left one. */
static bool is_character(uint32_t character)
{
    return character && character <= 0x10ffff;
}

void canvas_add_cell_text(const VTermScreenCell *cell, struct buffer *out)
{
    if (!is_character(cell->chars[0]))
        buffer_add_text(out, cell->width == 2 ? "  " : " ");
    for (int i = 0; i < VTERM_MAX_CHARS_PER_CELL && is_character(cell->chars[i]); i++)
        add_character(out, cell->chars[i]);
}

int canvas_read_row(const struct canvas *canvas, int row, VTermScreenCell *cells)
{
    int used = 0;
    for (int column = 0; column < canvas->columns; column++) {
        VTermScreenCell *cell = &cells[column];
        vterm_screen_get_cell(canvas->screen, (VTermPos){ row, column }, cell);
        if (is_character(cell->chars[0]) || !VTERM_COLOR_IS_DEFAULT_BG(&cell->bg))
            used = column + 1;
    }
    return used;
}
