#include "tui/dashboard/widgets/draw.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <curses.h>
#include <langinfo.h>
#include <stdarg.h>
#include <sys/param.h>

enum { MAX_LINE_BYTES = 2048, BASIC_COLOURS = 8 };
enum { UP = 1, DOWN = 2, LEFT = 4, RIGHT = 8 };

/* Indexed by the directions in which a cell's lines leave it. */
static const wchar_t fancy_edges[] = L" │││─╯╮┤─╰╭├─┴┬┼";
static const wchar_t plain_edges[] = L" |||-+++-+++-+++";

/* Colour pair N is colour N on the terminal's default background. */
static const struct {
    attr_t attributes;
    short colour;
} styles[STYLE_COUNT] = {
    [STYLE_DIM] = { A_DIM, 0 },
    [STYLE_STRONG] = { A_BOLD, 0 },
    [STYLE_GOOD] = { A_NORMAL, COLOR_GREEN },
    [STYLE_BAD] = { A_NORMAL, COLOR_RED },
    [STYLE_WARN] = { A_BOLD, COLOR_YELLOW },
    [STYLE_ALARM] = { A_BOLD, COLOR_RED },
    [STYLE_KEY] = { A_BOLD, COLOR_CYAN },
    [STYLE_READ] = { A_NORMAL, COLOR_CYAN },
    [STYLE_WRITE] = { A_NORMAL, COLOR_YELLOW },
    [STYLE_EXEC] = { A_NORMAL, COLOR_MAGENTA },
    [STYLE_NET] = { A_NORMAL, COLOR_BLUE },
    [STYLE_CHOSEN] = { A_BOLD | A_REVERSE, COLOR_CYAN },
};

static bool is_utf8(void)
{
    return text_equal(nl_langinfo(CODESET), "UTF-8");
}

void draw_set_up_colours(void)
{
    const char *refused = getenv("NO_COLOR");
    if ((refused && *refused) || !has_colors() || start_color() == ERR)
        return;
    use_default_colors();
    for (int colour = 1; colour < BASIC_COLOURS; colour++)
        init_pair((short)colour, (short)colour, -1);
}

static void use_style(enum draw_style style)
{
    attr_set(styles[style].attributes, COLORS ? styles[style].colour : 0, NULL);
}

struct area draw_begin(void)
{
    use_style(STYLE_PLAIN);
    erase();
    return (struct area){ 0, 0, LINES, COLS };
}

void draw_show(const struct pen *cursor)
{
    curs_set(cursor != NULL);
    leaveok(stdscr, !cursor);
    if (cursor)
        move(cursor->row, cursor->column);
    refresh();
}

const char *draw_symbol(const char *fancy, const char *plain)
{
    return is_utf8() ? fancy : plain;
}

static void add_edge(int row, int column, int directions, const wchar_t *edges)
{
    wchar_t present[2] = { 0 };
    if (mvinnwstr(row, column, present, 1) == ERR)
        return;
    const wchar_t *known = present[0] ? wcschr(edges, present[0]) : NULL;
    if (known && *known != L' ') {
        /* A straight line appears three times in the table; the last entry has both directions. */
        directions |= (int)(wcsrchr(edges, *known) - edges);
    }
    mvaddnwstr(row, column, &edges[directions], 1);
}

struct area draw_frame(struct area area, enum draw_style style)
{
    const wchar_t *edges = is_utf8() ? fancy_edges : plain_edges;
    int bottom = area.top + area.rows - 1, right = area.left + area.columns - 1;
    use_style(style);
    for (int column = area.left + 1; column < right; column++) {
        add_edge(area.top, column, LEFT | RIGHT, edges);
        add_edge(bottom, column, LEFT | RIGHT, edges);
    }
    for (int row = area.top; row <= bottom; row++) {
        int along = (row > area.top ? UP : 0) | (row < bottom ? DOWN : 0);
        bool corner = row == area.top || row == bottom;
        add_edge(row, area.left, along | (corner ? RIGHT : 0), edges);
        add_edge(row, right, along | (corner ? LEFT : 0), edges);
    }
    return (struct area){ area.top + 1, area.left + 1, MAX(area.rows - 2, 0),
                          MAX(area.columns - 2, 0) };
}

struct pen draw_title(struct area inside, const char *title, bool focused)
{
    struct pen pen = { inside.top - 1, inside.left + 1, inside.left + inside.columns - 1 };
    pen_format(&pen, focused ? STYLE_KEY : STYLE_STRONG, " %s ", title);
    return pen;
}

void draw_scrollbar(struct area inside, size_t first, size_t total)
{
    size_t rows = (size_t)inside.rows;
    if (total <= rows || !rows)
        return;
    size_t length = MAX(rows * rows / total, 1);
    size_t start = MIN(first, total - rows) * (rows - length) / (total - rows);
    use_style(STYLE_KEY);
    for (size_t row = start; row < start + length; row++)
        mvaddwstr(inside.top + (int)row, inside.left + inside.columns, is_utf8() ? L"┃" : L"#");
}

void draw_clear(struct area area)
{
    use_style(STYLE_PLAIN);
    for (int row = 0; row < area.rows; row++)
        mvhline(area.top + row, area.left, ' ', area.columns);
}

void draw_dim(struct area area)
{
    for (int row = 0; row < area.rows; row++)
        mvchgat(area.top + row, area.left, area.columns, A_DIM, 0, NULL);
}

void draw_highlight(struct area area, int row)
{
    if (area.columns > 0)
        mvchgat(area.top + row, area.left, area.columns, A_REVERSE | A_BOLD, 0, NULL);
}

static void add_glyph(struct glyphs *glyphs, size_t *room, wchar_t glyph)
{
    if (glyphs->count == *room)
        glyphs->items = memory_resize(glyphs->items, *room *= 2, sizeof glyph);
    glyphs->items[glyphs->count++] = glyph;
    glyphs->width += wcwidth(glyph);
}

struct glyphs glyphs_from(const char *bytes, size_t size)
{
    AUTO_BUFFER struct buffer safe = { 0 };
    text_add_safe(&safe, bytes, size, !is_utf8());
    size_t room = safe.length + 1;
    struct glyphs glyphs = { .items = memory_resize(NULL, room, sizeof(wchar_t)) };
    for (size_t at = 0; at < safe.length;) {
        uint32_t character = '?';
        at += text_decode(safe.data + at, safe.length - at, &character) ?: 1;
        /* A combining mark at the start would alter the cell to its left, so it is escaped. */
        if (wcwidth((wchar_t)character) >= (glyphs.count ? 0 : 1)) {
            add_glyph(&glyphs, &room, (wchar_t)character);
            continue;
        }
        char escape[16];
        snprintf(escape, sizeof escape, "\\u{%x}", character);
        for (const char *letter = escape; *letter; letter++)
            add_glyph(&glyphs, &room, (wchar_t)*letter);
    }
    return glyphs;
}

int glyphs_width(const char *text)
{
    struct glyphs glyphs = glyphs_from(text, strnlen(text, MAX_LINE_BYTES));
    free(glyphs.items);
    return glyphs.width;
}

struct pen pen_at(struct area area, int row)
{
    bool inside = row >= 0 && row < area.rows;
    return (struct pen){ area.top + row, area.left, area.left + (inside ? area.columns : 0) };
}

/* How many glyphs from the start fit in that many columns. */
static size_t fitting(const wchar_t *glyphs, size_t count, int columns, int *width)
{
    size_t taken = 0;
    for (*width = 0; taken < count && *width + wcwidth(glyphs[taken]) <= columns; taken++)
        *width += wcwidth(glyphs[taken]);
    return taken;
}

static void put(struct pen *pen, const wchar_t *glyphs, size_t count)
{
    int width;
    count = fitting(glyphs, count, pen->end - pen->column, &width);
    if (count)
        mvaddnwstr(pen->row, pen->column, glyphs, (int)count);
    pen->column += width;
}

void pen_glyphs(struct pen *pen, enum draw_style style, const wchar_t *glyphs, size_t count)
{
    use_style(style);
    put(pen, glyphs, count);
}

static void put_ending(struct pen *pen, const char *text)
{
    size_t size = strlen(text), skipped = size > MAX_LINE_BYTES ? size - MAX_LINE_BYTES : 0;
    struct glyphs glyphs = glyphs_from(text + skipped, size - skipped);
    size_t first = 0;
    while (first < glyphs.count &&
           (glyphs.width > pen->end - pen->column || !wcwidth(glyphs.items[first])))
        glyphs.width -= wcwidth(glyphs.items[first++]);
    put(pen, glyphs.items + first, glyphs.count - first);
    free(glyphs.items);
}

void pen_cut(struct pen *pen, enum draw_style style, const char *text, enum cut cut)
{
    int room = pen->end - pen->column;
    if (room <= 0 || !text)
        return;
    size_t size = strnlen(text, MAX_LINE_BYTES);
    struct glyphs glyphs = glyphs_from(text, size);
    use_style(style);
    if (glyphs.width <= room && !text[size]) {
        put(pen, glyphs.items, glyphs.count);
    } else {
        const wchar_t *mark = is_utf8() ? L"…" : L"...";
        int kept = MAX(room - (int)wcslen(mark), 0), width;
        put(pen, glyphs.items,
            fitting(glyphs.items, glyphs.count, cut == CUT_MIDDLE ? kept / 3 : kept, &width));
        put(pen, mark, wcslen(mark));
        if (cut == CUT_MIDDLE)
            put_ending(pen, text);
        pen->column = pen->end;
    }
    free(glyphs.items);
}

void pen_text(struct pen *pen, enum draw_style style, const char *text)
{
    pen_cut(pen, style, text, CUT_END);
}

void pen_format(struct pen *pen, enum draw_style style, const char *format, ...)
{
    char text[MAX_LINE_BYTES + 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pen_text(pen, style, text);
}

void pen_cell(struct pen *pen, enum draw_style style, const char *text, int width, enum cut cut)
{
    struct pen cell = { pen->row, pen->column, MIN(pen->column + width, pen->end) };
    pen_cut(&cell, style, text, cut);
    pen->column = MIN(cell.end + 1, pen->end);
}

void pen_right(struct pen *pen, enum draw_style style, const char *text, int width)
{
    int needed = glyphs_width(text);
    if (MAX(width, needed) > pen->end - pen->column)
        return;
    struct pen cell = { pen->row, pen->end - needed, pen->end };
    pen_text(&cell, style, text);
    pen->end -= MAX(width, needed) + 1;
}

void pen_hint(struct pen *pen, const char *key, const char *text)
{
    if (glyphs_width(key) + glyphs_width(text) + 2 > pen->end - pen->column)
        return;
    pen_format(pen, STYLE_KEY, " %s", key);
    pen_format(pen, STYLE_PLAIN, " %s", text);
    pen->column = MIN(pen->column + 1, pen->end);
}

static int usable_colour(int colour)
{
    if (colour < COLORS)
        return MAX(colour, -1);
    return colour < 2 * BASIC_COLOURS ? colour - BASIC_COLOURS : -1;
}

const char *pen_with_attributes(struct pen *pen, struct cell_attributes attributes,
                                const char *text)
{
    int pair = 0;
    if (COLORS >= BASIC_COLOURS)
        pair = MAX(
            alloc_pair(usable_colour(attributes.foreground), usable_colour(attributes.background)),
            0);
    attr_set((attributes.bold ? A_BOLD : 0) | (attributes.underline ? A_UNDERLINE : 0) |
                 (attributes.reverse ? A_REVERSE : 0),
             0, &pair);
    size_t size = strnlen(text, MAX_LINE_BYTES), at = 0;
    while (at < size && pen->column < pen->end) {
        uint32_t character = '?';
        at += text_decode(text + at, size - at, &character) ?: 1;
        wchar_t glyph = (wchar_t)character;
        /* An escape would push the rest of the line out of its columns. */
        if (text_is_unsafe(character) || wcwidth(glyph) < 0)
            glyph = L'?';
        if (wcwidth(glyph))
            put(pen, &glyph, 1);
    }
    return text + at;
}

void scroller_move(struct scroller *scroller, long rows, size_t count)
{
    scroller->cursor = (size_t)MAX(MIN((long)scroller->cursor + rows, (long)count - 1), 0);
}

void scroller_fit(struct scroller *scroller, size_t count, int rows)
{
    size_t room = (size_t)MAX(rows, 1);
    scroller_move(scroller, 0, count);
    scroller->top = MIN(MIN(scroller->top, scroller->cursor), count > room ? count - room : 0);
    if (scroller->cursor >= scroller->top + room)
        scroller->top = scroller->cursor + 1 - room;
}
