#include "tui/dashboard/widgets/page.h"

#include "share/base/memory.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_WORD = 16, MIN_TEXT_COLUMNS = 20, GROWTH = 64, MAX_PARAGRAPHS = 50000 };

struct paragraph {
    const char *label;
    enum draw_style style;
    struct glyphs text;
    size_t max_rows;
    enum draw_style accent;
    size_t accent_start, accent_end;
};

static void add_bytes(struct page *page, const char *label, enum draw_style style,
                      const char *bytes, size_t size)
{
    if (page->count % GROWTH == 0)
        page->paragraphs =
            memory_resize(page->paragraphs, page->count + GROWTH, sizeof *page->paragraphs);
    page->paragraphs[page->count++] = (struct paragraph){
        .label = label,
        .style = style,
        .text = glyphs_from(bytes, size),
        .max_rows = (size_t)-1,
    };
    if (label)
        page->label_width = MAX(page->label_width, glyphs_width(label) + 2);
}

void page_add(struct page *page, const char *label, enum draw_style style, const char *text)
{
    if (text)
        add_bytes(page, label, style, text, strlen(text));
}

void page_format(struct page *page, const char *label, enum draw_style style, const char *format,
                 ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    page_add(page, label, style, text);
}

void page_add_lines(struct page *page, const char *label, enum draw_style style, const char *text)
{
    for (const char *at = text; at && *at && page->count < MAX_PARAGRAPHS;
         label = label ? "" : NULL) {
        size_t size = strcspn(at, "\n");
        add_bytes(page, label, style, at, size);
        at += size + (at[size] == '\n');
    }
}

void page_accent(struct page *page, enum draw_style style, wchar_t from, wchar_t to)
{
    struct paragraph *paragraph = &page->paragraphs[page->count - 1];
    const wchar_t *text = paragraph->text.items;
    const wchar_t *start = wmemchr(text, from, paragraph->text.count);
    const wchar_t *end = wmemchr(text, to, paragraph->text.count);
    if (!start || !end || end < start)
        return;
    paragraph->accent = style;
    paragraph->accent_start = (size_t)(start - text);
    paragraph->accent_end = (size_t)(end - text) + 1;
}

void page_limit(struct page *page, size_t rows)
{
    if (page->count)
        page->paragraphs[page->count - 1].max_rows = rows;
}

static int indent_of(const struct page *page, const struct paragraph *paragraph, int columns)
{
    return paragraph->label ? MAX(MIN(page->label_width, columns - MIN_TEXT_COLUMNS), 0) : 0;
}

/* How much further in than its first row a paragraph's other rows begin. */
static int hang_of(const struct page *page, const struct paragraph *paragraph, int columns)
{
    size_t spaces = 0;
    while (spaces < paragraph->text.count && paragraph->text.items[spaces] == L' ')
        spaces++;
    return page->hangs && spaces ? (int)MIN(spaces + 2, (size_t)MAX(columns, 0) / 4) : 0;
}

/* Where the row that begins at start ends: after a space, if one is near. */
static size_t row_end(const struct glyphs *text, size_t start, int columns)
{
    size_t end = start;
    for (int width = 0; end < text->count; end++)
        if ((width += wcwidth(text->items[end])) > columns && end > start)
            break;
    if (end < text->count && text->items[end] == L' ')
        return end + 1;
    for (size_t at = end; end < text->count && at > start + 1 && end - at < MAX_WORD; at--)
        if (text->items[at - 1] == L' ')
            return at;
    return end;
}

static size_t count_rows(const struct page *page, int columns, bool brief)
{
    size_t total = 0;
    for (size_t i = 0; i < page->count; i++) {
        const struct paragraph *paragraph = &page->paragraphs[i];
        int room = columns - indent_of(page, paragraph, columns);
        int hang = hang_of(page, paragraph, columns);
        size_t at = 0, rows = 1;
        while ((at = row_end(&paragraph->text, at, room - (at ? hang : 0))) <
                   paragraph->text.count &&
               !(brief && rows == paragraph->max_rows))
            rows++;
        total += rows;
    }
    return total;
}

size_t page_rows(const struct page *page, int columns)
{
    return count_rows(page, columns, false);
}

size_t page_brief_rows(const struct page *page, int columns)
{
    return count_rows(page, columns, true);
}

static void draw_cut(struct pen *pen, const struct paragraph *paragraph, size_t start)
{
    const char *mark = draw_symbol("…", "...");
    pen->end -= glyphs_width(mark);
    pen_glyphs(pen, paragraph->style, paragraph->text.items + start, paragraph->text.count - start);
    pen->end += glyphs_width(mark);
    pen_text(pen, STYLE_STRONG, mark);
}

static void draw_part(struct pen *pen, const struct paragraph *paragraph, size_t start, size_t end)
{
    size_t from = MIN(MAX(paragraph->accent_start, start), end);
    size_t to = MIN(MAX(paragraph->accent_end, from), end);
    pen_glyphs(pen, paragraph->style, paragraph->text.items + start, from - start);
    pen_glyphs(pen, paragraph->accent, paragraph->text.items + from, to - from);
    pen_glyphs(pen, paragraph->style, paragraph->text.items + to, end - to);
}

/* Returns the row after it. Rows above the area are negative. */
static long draw_paragraph(const struct page *page, const struct paragraph *paragraph,
                           struct area area, long row, bool brief)
{
    int indent = indent_of(page, paragraph, area.columns);
    size_t at = 0, rows = 0;
    do {
        int hang = at ? hang_of(page, paragraph, area.columns) : 0;
        size_t end = row_end(&paragraph->text, at, area.columns - indent - hang);
        bool last = brief && (++rows == paragraph->max_rows || row == area.rows - 1);
        if (row >= 0) {
            struct pen pen = pen_at(area, (int)row);
            if (indent)
                pen_cell(&pen, STYLE_DIM, at ? "" : paragraph->label, indent - 1, CUT_END);
            pen.column += hang;
            if (last && end < paragraph->text.count)
                draw_cut(&pen, paragraph, at);
            else
                draw_part(&pen, paragraph, at, end);
        }
        at = last ? paragraph->text.count : end;
    } while (++row < area.rows && at < paragraph->text.count);
    return row;
}

void page_draw(const struct page *page, struct area area, size_t first_row)
{
    long row = -(long)first_row;
    for (size_t i = 0; i < page->count && row < area.rows; i++)
        row = draw_paragraph(page, &page->paragraphs[i], area, row, false);
}

void page_draw_brief(const struct page *page, struct area area)
{
    long row = 0;
    for (size_t i = 0; i < page->count && row < area.rows; i++)
        row = draw_paragraph(page, &page->paragraphs[i], area, row, true);
}

void page_release(struct page *page)
{
    for (size_t i = 0; i < page->count; i++)
        free(page->paragraphs[i].text.items);
    free(page->paragraphs);
    *page = (struct page){ 0 };
}
