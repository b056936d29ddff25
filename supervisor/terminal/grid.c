#include "supervisor/terminal/grid.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/terminal/modes.h"

#include <stdarg.h>
#include <sys/param.h>

enum { MOST_MARKS = 8, MOST_AT_ONCE = 1024, LARGEST_COUNT = 9999 };

static const char replacement[] = "\xef\xbf\xbd";

static void keep_answer(const char *bytes, size_t size, void *data)
{
    struct grid *grid = data;
    buffer_add(&grid->answers, bytes, size);
}

/* libvterm records a property, such as the alternate screen, only if this accepts it. */
static int accept_property(VTermProp property, VTermValue *value, void *data)
{
    return 1;
}

struct grid *grid_new(int rows, int columns)
{
    static const VTermScreenCallbacks callbacks = { .settermprop = accept_property };
    struct grid *grid = memory_new(sizeof *grid);
    grid->rows = rows;
    grid->columns = columns;
    grid->vterm = vterm_new(rows, columns);
    vterm_set_utf8(grid->vterm, true);
    vterm_output_set_callback(grid->vterm, keep_answer, grid);
    grid->state = vterm_obtain_state(grid->vterm);
    grid->screen = vterm_obtain_screen(grid->vterm);
    vterm_screen_set_callbacks(grid->screen, &callbacks, NULL);
    vterm_screen_enable_altscreen(grid->screen, true);
    vterm_screen_reset(grid->screen, true);
    /* The saved cursor and pen are undefined until something is saved. */
    vterm_input_write(grid->vterm, "\0337", 2);
    return grid;
}

void grid_free(struct grid *grid)
{
    vterm_free(grid->vterm);
    buffer_release(&grid->answers);
    free(grid);
}

VTermPos grid_cursor(const struct grid *grid)
{
    VTermPos cursor;
    vterm_state_get_cursorpos(grid->state, &cursor);
    return cursor;
}

__attribute__((format(printf, 2, 3))) static void put(struct grid *grid, const char *format, ...)
{
    char sequence[64];
    va_list values;
    va_start(values, format);
    int size = vsnprintf(sequence, sizeof sequence, format, values);
    va_end(values);
    vterm_input_write(grid->vterm, sequence, size);
}

/* One at a time, since libvterm adds up the widths of the marks that it is given together. */
static void put_character(struct grid *grid, const char *bytes, size_t size)
{
    if (grid->marks == MOST_MARKS)
        return;
    VTermPos before = grid_cursor(grid);
    vterm_input_write(grid->vterm, bytes, size);
    grid->marks = vterm_pos_cmp(before, grid_cursor(grid)) ? 0 : grid->marks + 1;
    memmove(grid->last, bytes, size);
    grid->last_size = size;
}

static size_t put_ascii(struct grid *grid, const char *bytes, size_t size)
{
    size_t length = 0;
    while (length < MIN(size, MOST_AT_ONCE) && bytes[length] >= ' ' && bytes[length] <= '~')
        length++;
    if (!length)
        return 0;
    vterm_input_write(grid->vterm, bytes, length);
    grid->marks = 0;
    grid->last[0] = bytes[length - 1];
    grid->last_size = 1;
    return length;
}

static void take_text(struct grid *grid, const char *bytes, size_t size)
{
    for (size_t at = 0, length; at < size; at += MAX(length, 1)) {
        if ((length = put_ascii(grid, bytes + at, size - at)))
            continue;
        uint32_t character;
        length = text_decode(bytes + at, size - at, &character);
        if (!length)
            put_character(grid, replacement, strlen(replacement));
        else if (character >= 0xa0)
            put_character(grid, bytes + at, length);
        else if (character >= '\b' && character <= 0x0f)
            vterm_input_write(grid->vterm, bytes + at, 1);
    }
}

/* Returns the index of the colour's last value. */
static int take_colour(struct grid *grid, const struct token *token, int at)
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
        put(grid, "\033[%d;5;%dm", which, ending);
    else if (kind == 2)
        put(grid, "\033[%d;2;%d;%d;%dm", which, token_value(token, last - 2, 0) & 0xff,
            token_value(token, last - 1, 0) & 0xff, ending);
    return last;
}

static void take_rendition(struct grid *grid, const struct token *token)
{
    for (int i = 0; i < token->count; i++) {
        int value = token_value(token, i, 0);
        if (token->attached[i] || (value >= 10 && value <= 19))
            continue;
        if (value == 38 || value == 48 || value == 58)
            i = take_colour(grid, token, i);
        else if (value == 2)
            put(grid, "\033[%dm", 10 + FAINT_FONT);
        else if (value == 22)
            put(grid, "\033[22;10m");
        else if (value == 4 && i + 1 < token->count && token->attached[i + 1])
            put(grid, "\033[%dm", token->values[i + 1] ? 4 : 24);
        else
            put(grid, "\033[%dm", value);
    }
}

static void take_modes(struct grid *grid, const struct token *token)
{
    bool on = token->final == 'h';
    for (int i = 0; i < token->count; i++) {
        int mode = token->values[i];
        if (!token->leader && mode == 4) {
            put(grid, "\033[4%c", token->final);
        } else if (token->leader == '?' && (mode == 6 || mode == 7)) {
            put(grid, "\033[?%d%c", mode, token->final);
        } else if (token->leader == '?' && modes_is_alternate_screen(mode)) {
            put(grid, "\033[?%d%c", mode == 1049 ? 1049 : 1047, token->final);
            grid->alternate = on;
        }
    }
}

static void take_region(struct grid *grid, const struct token *token)
{
    int top = MAX(token_value(token, 0, 1), 1);
    int bottom = token_value(token, 1, 0);
    bottom = bottom ? MIN(bottom, grid->rows) : grid->rows;
    if (top < bottom)
        put(grid, "\033[%d;%dr\033[H", top, bottom);
}

static void take_repeat(struct grid *grid, int count)
{
    char last[sizeof grid->last];
    size_t size = grid->last_size;
    memcpy(last, grid->last, sizeof last);
    for (int i = 0; i < MIN(MAX(count, 1), grid->columns); i++)
        take_text(grid, last, size);
}

static void take_csi(struct grid *grid, const struct token *token)
{
    int first = MIN(token_value(token, 0, 0), LARGEST_COUNT);
    if (token_is_csi(token, 0, '!', 'p'))
        put(grid, "\033[!p");
    else if (strchr("hl", token->final) && !token->intermediate)
        take_modes(grid, token);
    else if (token->leader || token->intermediate)
        return;
    else if (token->final == 'm')
        take_rendition(grid, token);
    else if (token->final == 'r')
        take_region(grid, token);
    else if (token->final == 'b')
        take_repeat(grid, first);
    else if (strchr("su", token->final))
        put(grid, "\033%c", token->final == 's' ? '7' : '8');
    else if (strchr("Hf", token->final))
        put(grid, "\033[%d;%dH", MAX(first, 1), MAX(token_value(token, 1, 1), 1));
    else if (strchr("JKcgn", token->final))
        put(grid, "\033[%d%c", first, token->final);
    else if (strchr("@ABCDEFGILMPSTXZ`ade", token->final))
        put(grid, "\033[%d%c", MAX(first, 1), token->final);
}

static void take_escape(struct grid *grid, const struct token *token)
{
    if (!token->intermediate && token->final == 'c') {
        put(grid, "\033[?1047l\033c");
        grid->alternate = false;
    } else if (token->intermediate ? strchr("()", token->intermediate) && strchr("0B", token->final)
                                   : strchr("78DEHM", token->final) != NULL) {
        vterm_input_write(grid->vterm, token->bytes, token->size);
    }
}

void grid_take(struct grid *grid, const struct token *token)
{
    if (token->type == TOKEN_TEXT)
        take_text(grid, token->bytes, token->size);
    else if (token->type == TOKEN_CSI)
        take_csi(grid, token);
    else if (token->type == TOKEN_ESCAPE)
        take_escape(grid, token);
}

static void take_token(const struct token *token, void *grid)
{
    grid_take(grid, token);
}

void grid_write(struct grid *grid, const char *bytes, size_t size)
{
    struct scanner scanner = { 0 };
    scanner_feed(&scanner, bytes, size, take_token, grid);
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

void grid_add_cell_text(const VTermScreenCell *cell, struct buffer *out)
{
    if (!is_character(cell->chars[0]))
        buffer_add_text(out, cell->width == 2 ? "  " : " ");
    for (int i = 0; i < VTERM_MAX_CHARS_PER_CELL && is_character(cell->chars[i]); i++)
        add_character(out, cell->chars[i]);
}

int grid_read_row(const struct grid *grid, int row, VTermScreenCell *cells)
{
    int used = 0;
    for (int column = 0; column < grid->columns; column++) {
        VTermScreenCell *cell = &cells[column];
        vterm_screen_get_cell(grid->screen, (VTermPos){ row, column }, cell);
        if (is_character(cell->chars[0]) || !VTERM_COLOR_IS_DEFAULT_BG(&cell->bg))
            used = column + 1;
    }
    return used;
}
