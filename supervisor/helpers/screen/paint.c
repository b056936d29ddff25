#include "supervisor/helpers/screen/paint.h"

#include "share/base/memory.h"

#include <string.h>
#include <sys/param.h>

enum { DEFAULT_COLOUR = -1, TRUE_COLOUR = 1 << 24 };

/* Without padding, so that two can be compared as bytes. */
struct cell_style {
    int fg, bg; /* DEFAULT_COLOUR, an index, or TRUE_COLOUR with the channels */
    int bold, faint, italic, underline, blink, reverse, strike;
};

static const struct cell_style plain = { .fg = DEFAULT_COLOUR, .bg = DEFAULT_COLOUR };

static bool same_style(const struct cell_style *a, const struct cell_style *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static int colour_of(const VTermColor *colour)
{
    if (colour->type & VTERM_COLOR_DEFAULT_MASK)
        return DEFAULT_COLOUR;
    if (VTERM_COLOR_IS_INDEXED(colour))
        return colour->indexed.idx;
    return TRUE_COLOUR | colour->rgb.red << 16 | colour->rgb.green << 8 | colour->rgb.blue;
}

static struct cell_style style_of(const VTermScreenCell *cell)
{
    struct cell_style style = plain;
    style.bg = colour_of(&cell->bg);
    /* libvterm gives an erased cell the whole pen, where terminals give it the background. */
    if (!cell->chars[0])
        return style;
    style.fg = colour_of(&cell->fg);
    style.bold = cell->attrs.bold;
    style.faint = cell->attrs.font == FAINT_FONT;
    style.italic = cell->attrs.italic;
    style.underline = cell->attrs.underline != 0;
    style.blink = cell->attrs.blink;
    style.reverse = cell->attrs.reverse;
    style.strike = cell->attrs.strike;
    return style;
}

/* base is 30 for the foreground and 40 for the background. */
static void add_colour(int colour, int base, struct buffer *out)
{
    if (colour == DEFAULT_COLOUR)
        return;
    if (colour & TRUE_COLOUR)
        buffer_add_format(out, ";%d;2;%d;%d;%d", base + 8, colour >> 16 & 0xff, colour >> 8 & 0xff,
                          colour & 0xff);
    else if (colour < 16)
        buffer_add_format(out, ";%d", base + colour % 8 + (colour < 8 ? 0 : 60));
    else
        buffer_add_format(out, ";%d;5;%d", base + 8, colour);
}

static void change_style(struct cell_style *current, const struct cell_style *style,
                         struct buffer *out)
{
    if (same_style(current, style))
        return;
    *current = *style;
    buffer_add_format(out, "\033[0%s%s%s%s%s%s%s", style->bold ? ";1" : "",
                      style->faint ? ";2" : "", style->italic ? ";3" : "",
                      style->underline ? ";4" : "", style->blink ? ";5" : "",
                      style->reverse ? ";7" : "", style->strike ? ";9" : "");
    add_colour(style->fg, 30, out);
    add_colour(style->bg, 40, out);
    buffer_add_byte(out, 'm');
}

static void paint_row(const struct vterm_screen *emulator, int row, int columns, struct buffer *out)
{
    AUTO_FREE VTermScreenCell *cells = memory_new(emulator->columns * sizeof *cells);
    struct cell_style current = plain;
    int used = vterm_screen_read_row(emulator, row, cells);
    for (int at = 0; at < used && at + cells[at].width <= columns; at += cells[at].width) {
        struct cell_style style = style_of(&cells[at]);
        change_style(&current, &style, out);
        vterm_screen_add_cell_text(&cells[at], out);
    }
    change_style(&current, &plain, out);
}

void paint_cells(const struct vterm_screen *emulator, int rows, int columns, struct buffer *out)
{
    VTermPos cursor = vterm_screen_cursor(emulator);
    int first = MAX(cursor.row + 1 - rows, 0);
    for (int row = first; row < first + rows; row++) {
        buffer_add_text(out, row == first ? "\r\033[K" : "\r\n\033[K");
        if (row < emulator->rows)
            paint_row(emulator, row, columns, out);
    }
    buffer_add_format(out, "\033[%d;%dH", cursor.row - first + 1, cursor.col + 1);
}

static VTermValue pen_value(const struct vterm_screen *emulator, VTermAttr attribute)
{
    VTermValue value = { 0 };
    vterm_state_get_penattr(emulator->state, attribute, &value);
    return value;
}

void paint_pen(const struct vterm_screen *emulator, struct buffer *out)
{
    VTermScreenCell cell = {
        .chars = { ' ' },
        .fg = pen_value(emulator, VTERM_ATTR_FOREGROUND).color,
        .bg = pen_value(emulator, VTERM_ATTR_BACKGROUND).color,
        .attrs.bold = pen_value(emulator, VTERM_ATTR_BOLD).boolean,
        .attrs.font = pen_value(emulator, VTERM_ATTR_FONT).number,
        .attrs.italic = pen_value(emulator, VTERM_ATTR_ITALIC).boolean,
        .attrs.underline = pen_value(emulator, VTERM_ATTR_UNDERLINE).number,
        .attrs.blink = pen_value(emulator, VTERM_ATTR_BLINK).boolean,
        .attrs.reverse = pen_value(emulator, VTERM_ATTR_REVERSE).boolean,
        .attrs.strike = pen_value(emulator, VTERM_ATTR_STRIKE).boolean,
    };
    struct cell_style current = plain;
    struct cell_style pen = style_of(&cell);
    change_style(&current, &pen, out);
}

/* The nearest of the six levels in the colour cube: 0, 95, and from there in steps of 40. */
static int cube_level(int channel)
{
    return channel < 48 ? 0 : channel < 115 ? 1 : (channel - 35) / 40;
}

static void set_colour(struct json_object *span, const char *key, int colour)
{
    if (colour == DEFAULT_COLOUR)
        return;
    if (colour & TRUE_COLOUR)
        colour = 16 + 36 * cube_level(colour >> 16 & 0xff) + 6 * cube_level(colour >> 8 & 0xff) +
                 cube_level(colour & 0xff);
    json_set_int(span, key, colour);
}

static void add_span(struct json_object *line, const struct cell_style *style, struct buffer *text)
{
    if (!text->length)
        return;
    struct json_object *span = json_object_new_object();
    json_set_text(span, "text", text->data);
    set_colour(span, "fg", style->fg);
    set_colour(span, "bg", style->bg);
    if (style->bold)
        json_set_bool(span, "bold", true);
    if (style->underline)
        json_set_bool(span, "underline", true);
    if (style->reverse)
        json_set_bool(span, "reverse", true);
    json_object_array_add(line, span);
    buffer_resize(text, 0);
}

struct json_object *paint_spans(const struct vterm_screen *emulator)
{
    AUTO_FREE VTermScreenCell *cells = memory_new(emulator->columns * sizeof *cells);
    AUTO_BUFFER struct buffer text = { 0 };
    struct json_object *lines = json_object_new_array();
    for (int row = 0; row < emulator->rows; row++) {
        struct json_object *line = json_object_new_array();
        struct cell_style current = plain;
        int used = vterm_screen_read_row(emulator, row, cells);
        for (int at = 0; at < used; at += cells[at].width) {
            struct cell_style style = style_of(&cells[at]);
            if (!same_style(&current, &style))
                add_span(line, &current, &text);
            current = style;
            vterm_screen_add_cell_text(&cells[at], &text);
        }
        add_span(line, &current, &text);
        json_object_array_add(lines, line);
    }
    return lines;
}
