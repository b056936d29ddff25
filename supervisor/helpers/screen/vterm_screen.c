#include "supervisor/helpers/screen/vterm_screen.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/vt/terminal_modes.h"

#include <stdarg.h>
#include <sys/param.h>

enum { MAX_MARKS = 8, MAX_AT_ONCE = 1024, MAX_COUNT = 9999 };

static const char replacement[] = "\xef\xbf\xbd";

static void keep_answer(const char *bytes, size_t size, void *data)
{
    struct vterm_screen *emulator = data;
    buffer_add(&emulator->answers, bytes, size);
}

/* libvterm records a property, such as the alternate screen, only if this accepts it. */
static int accept_property(VTermProp property, VTermValue *value, void *data)
{
    return 1;
}

static int pass_scrolled_row(int count, const VTermScreenCell *cells, void *data)
{
    struct vterm_screen *emulator = data;
    if (emulator->scrolled_off)
        emulator->scrolled_off(cells, count, emulator->scrolled_off_data);
    return 1;
}

struct vterm_screen *vterm_screen_new(int rows, int columns)
{
    static const VTermScreenCallbacks callbacks = { .settermprop = accept_property,
                                                    .sb_pushline = pass_scrolled_row };
    struct vterm_screen *emulator = memory_new(sizeof *emulator);
    emulator->rows = rows;
    emulator->columns = columns;
    emulator->vterm = vterm_new(rows, columns);
    vterm_set_utf8(emulator->vterm, true);
    vterm_output_set_callback(emulator->vterm, keep_answer, emulator);
    emulator->state = vterm_obtain_state(emulator->vterm);
    emulator->screen = vterm_obtain_screen(emulator->vterm);
    vterm_screen_set_callbacks(emulator->screen, &callbacks, emulator);
    vterm_screen_enable_altscreen(emulator->screen, true);
    vterm_screen_reset(emulator->screen, true);
    /* The saved cursor and pen are undefined until something is saved. */
    vterm_input_write(emulator->vterm, "\0337", 2);
    return emulator;
}

void vterm_screen_free(struct vterm_screen *emulator)
{
    vterm_free(emulator->vterm);
    buffer_release(&emulator->answers);
    free(emulator);
}

VTermPos vterm_screen_cursor(const struct vterm_screen *emulator)
{
    VTermPos cursor;
    vterm_state_get_cursorpos(emulator->state, &cursor);
    return cursor;
}

__attribute__((format(printf, 2, 3))) static void put(struct vterm_screen *emulator,
                                                      const char *format, ...)
{
    char sequence[64];
    va_list values;
    va_start(values, format);
    int size = vsnprintf(sequence, sizeof sequence, format, values);
    va_end(values);
    vterm_input_write(emulator->vterm, sequence, size);
}

/* One at a time, since libvterm adds up the widths of the marks that it is given together. */
static void put_character(struct vterm_screen *emulator, const char *bytes, size_t size)
{
    if (emulator->marks == MAX_MARKS)
        return;
    VTermPos before = vterm_screen_cursor(emulator);
    vterm_input_write(emulator->vterm, bytes, size);
    emulator->marks =
        vterm_pos_cmp(before, vterm_screen_cursor(emulator)) ? 0 : emulator->marks + 1;
    memmove(emulator->last, bytes, size);
    emulator->last_size = size;
}

static size_t put_ascii(struct vterm_screen *emulator, const char *bytes, size_t size)
{
    size_t length = 0;
    while (length < MIN(size, MAX_AT_ONCE) && bytes[length] >= ' ' && bytes[length] <= '~')
        length++;
    if (!length)
        return 0;
    vterm_input_write(emulator->vterm, bytes, length);
    emulator->marks = 0;
    emulator->last[0] = bytes[length - 1];
    emulator->last_size = 1;
    return length;
}

static void take_text(struct vterm_screen *emulator, const char *bytes, size_t size)
{
    for (size_t at = 0, length; at < size; at += MAX(length, 1)) {
        if ((length = put_ascii(emulator, bytes + at, size - at)))
            continue;
        uint32_t character;
        length = text_decode(bytes + at, size - at, &character);
        if (!length)
            put_character(emulator, replacement, strlen(replacement));
        else if (character >= 0xa0)
            put_character(emulator, bytes + at, length);
        else if (character >= '\b' && character <= 0x0f)
            vterm_input_write(emulator->vterm, bytes + at, 1);
    }
}

/* Returns the index of the colour's last value. */
static int take_colour(struct vterm_screen *emulator, const struct token *token, int at)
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
        put(emulator, "\033[%d;5;%dm", which, ending);
    else if (kind == 2)
        put(emulator, "\033[%d;2;%d;%d;%dm", which, token_value(token, last - 2, 0) & 0xff,
            token_value(token, last - 1, 0) & 0xff, ending);
    return last;
}

static void take_rendition(struct vterm_screen *emulator, const struct token *token)
{
    for (int i = 0; i < token->count; i++) {
        int value = token_value(token, i, 0);
        if (token->attached[i] || (value >= 10 && value <= 19))
            continue;
        if (value == 38 || value == 48 || value == 58)
            i = take_colour(emulator, token, i);
        else if (value == 2)
            put(emulator, "\033[%dm", 10 + FAINT_FONT);
        else if (value == 22)
            put(emulator, "\033[22;10m");
        else if (value == 4 && i + 1 < token->count && token->attached[i + 1])
            put(emulator, "\033[%dm", token->values[i + 1] ? 4 : 24);
        else
            put(emulator, "\033[%dm", value);
    }
}

static void take_modes(struct vterm_screen *emulator, const struct token *token)
{
    bool on = token->final == 'h';
    for (int i = 0; i < token->count; i++) {
        int mode = token->values[i];
        if (!token->leader && mode == 4) {
            put(emulator, "\033[4%c", token->final);
        } else if (token->leader == '?' && (mode == 6 || mode == 7)) {
            put(emulator, "\033[?%d%c", mode, token->final);
        } else if (token->leader == '?' && modes_is_alternate_screen(mode)) {
            put(emulator, "\033[?%d%c", mode == 1049 ? 1049 : 1047, token->final);
            emulator->alternate = on;
        }
    }
}

static void take_region(struct vterm_screen *emulator, const struct token *token)
{
    int top = MAX(token_value(token, 0, 1), 1);
    int bottom = token_value(token, 1, 0);
    bottom = bottom ? MIN(bottom, emulator->rows) : emulator->rows;
    if (top < bottom)
        put(emulator, "\033[%d;%dr\033[H", top, bottom);
}

static void take_repeat(struct vterm_screen *emulator, int count)
{
    char last[sizeof emulator->last];
    size_t size = emulator->last_size;
    memcpy(last, emulator->last, sizeof last);
    for (int i = 0; i < MIN(MAX(count, 1), emulator->columns); i++)
        take_text(emulator, last, size);
}

static void take_csi(struct vterm_screen *emulator, const struct token *token)
{
    int first = MIN(token_value(token, 0, 0), MAX_COUNT);
    if (token_is_csi(token, 0, '!', 'p'))
        put(emulator, "\033[!p");
    else if (strchr("hl", token->final) && !token->intermediate)
        take_modes(emulator, token);
    else if (token->leader || token->intermediate)
        return;
    else if (token->final == 'm')
        take_rendition(emulator, token);
    else if (token->final == 'r')
        take_region(emulator, token);
    else if (token->final == 'b')
        take_repeat(emulator, first);
    else if (strchr("su", token->final))
        put(emulator, "\033%c", token->final == 's' ? '7' : '8');
    else if (strchr("Hf", token->final))
        put(emulator, "\033[%d;%dH", MAX(first, 1), MAX(token_value(token, 1, 1), 1));
    else if (strchr("JKcgn", token->final))
        put(emulator, "\033[%d%c", first, token->final);
    else if (strchr("@ABCDEFGILMPSTXZ`ade", token->final))
        put(emulator, "\033[%d%c", MAX(first, 1), token->final);
}

static void take_escape(struct vterm_screen *emulator, const struct token *token)
{
    if (!token->intermediate && token->final == 'c') {
        put(emulator, "\033[?1047l\033c");
        emulator->alternate = false;
    } else if (token->intermediate ? strchr("()", token->intermediate) && strchr("0B", token->final)
                                   : strchr("78DEHM", token->final) != NULL) {
        vterm_input_write(emulator->vterm, token->bytes, token->size);
    }
}

void vterm_screen_take(struct vterm_screen *emulator, const struct token *token)
{
    if (token->type == TOKEN_TEXT)
        take_text(emulator, token->bytes, token->size);
    else if (token->type == TOKEN_CSI)
        take_csi(emulator, token);
    else if (token->type == TOKEN_ESCAPE)
        take_escape(emulator, token);
}

static void take_token(const struct token *token, void *emulator)
{
    vterm_screen_take(emulator, token);
}

void vterm_screen_write(struct vterm_screen *emulator, const char *bytes, size_t size)
{
    struct escape_scanner scanner = { 0 };
    escape_scanner_feed(&scanner, bytes, size, take_token, emulator);
    escape_scanner_release(&scanner);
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
    bool is_control = character < 0x20 || (character >= 0x7f && character < 0xa0);
    return !is_control && character <= 0x10ffff;
}

void vterm_screen_add_cell_text(const VTermScreenCell *cell, struct buffer *out)
{
    if (!is_character(cell->chars[0]))
        buffer_add_text(out, cell->width == 2 ? "  " : " ");
    for (int i = 0; i < VTERM_MAX_CHARS_PER_CELL && is_character(cell->chars[i]); i++)
        add_character(out, cell->chars[i]);
}

int vterm_screen_read_row(const struct vterm_screen *emulator, int row, VTermScreenCell *cells)
{
    int used = 0;
    for (int column = 0; column < emulator->columns; column++) {
        VTermScreenCell *cell = &cells[column];
        vterm_screen_get_cell(emulator->screen, (VTermPos){ row, column }, cell);
        if (is_character(cell->chars[0]) || !VTERM_COLOR_IS_DEFAULT_BG(&cell->bg))
            used = column + 1;
    }
    return used;
}
