#include "tui/dashboard/widgets/patch_pane.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <stdio.h>
#include <sys/param.h>
#include <wctype.h>

enum { MAX_LINES = 200000, CONTEXT_ROWS = 2 };

struct patch_line {
    struct glyphs text;
    enum draw_style style;
    long number; /* in the new file, or 0 */
};

static void add_line(struct patch_pane *pane, const char *bytes, size_t size, enum draw_style style,
                     long number)
{
    AUTO_BUFFER struct buffer spaced = { 0 };
    for (const char *at = bytes; at < bytes + size; at++)
        buffer_add(&spaced, *at == '\t' ? "    " : at, *at == '\t' ? 4 : 1);
    if (!(pane->count & (pane->count - 1)))
        pane->lines = memory_resize(pane->lines, pane->count * 2 + 1, sizeof *pane->lines);
    pane->lines[pane->count++] =
        (struct patch_line){ glyphs_from(buffer_text(&spaced), spaced.length), style, number };
    pane->number_width = MAX(pane->number_width, snprintf(NULL, 0, "%ld", number));
}

/* The file's name is shown elsewhere. */
static bool is_heading(const char *line)
{
    return text_starts(line, "diff ") || text_starts(line, "index ") || text_starts(line, "--- ") ||
           text_starts(line, "+++ ") || text_starts(line, "new file mode 100644") ||
           text_starts(line, "deleted file mode ");
}

static long first_number(const char *hunk, size_t size)
{
    const char *plus = memchr(hunk, '+', size);
    long number = plus ? strtol(plus + 1, NULL, 10) : 0;
    return MIN(MAX(number, 0), INT32_MAX);
}

void patch_pane_fill(struct patch_pane *pane, const char *patch)
{
    struct area area = pane->area;
    patch_pane_release(pane);
    pane->area = area;
    /* A patch that `git apply` could not take comes as a comment. */
    bool commented = text_starts(patch, "# "), in_hunk = false;
    long number = 0;
    for (const char *line = patch; *line && pane->count < MAX_LINES;) {
        line += commented && text_starts(line, "# ") ? 2 : 0;
        size_t size = strcspn(line, "\n");
        in_hunk = *line == '@' || (in_hunk && strchr(" +-\\", *line));
        if (*line == '@') {
            number = first_number(line, size);
            add_line(pane, line, size, STYLE_READ, 0);
        } else if (in_hunk && (*line == '+' || *line == ' ')) {
            add_line(pane, line, size, *line == '+' ? STYLE_GOOD : STYLE_PLAIN, number++);
        } else if (in_hunk || !is_heading(line)) {
            add_line(pane, line, size, *line == '-' ? STYLE_BAD : STYLE_WARN, 0);
        }
        line += size + (line[size] == '\n');
    }
    const char *rest = "The rest is left out; `gatehouse diff` shows it all.";
    if (pane->count == MAX_LINES)
        add_line(pane, rest, strlen(rest), STYLE_WARN, 0);
}

/* Where the row that begins at start ends. */
static size_t row_end(const struct patch_pane *pane, const struct glyphs *text, size_t start)
{
    int room = pane->area.columns - pane->number_width - 1;
    size_t end = start;
    for (int width = 0; end < text->count; end++)
        if ((width += wcwidth(text->items[end])) > room && end > start)
            break;
    return end;
}

/* How many rows the line takes up to that glyph. */
static size_t count_rows(const struct patch_pane *pane, size_t line, size_t glyph)
{
    const struct glyphs *text = &pane->lines[line].text;
    size_t rows = 1;
    for (size_t at = 0; (at = row_end(pane, text, at)) < text->count && at <= glyph;)
        rows++;
    return rows;
}

static void move_top(struct patch_pane *pane, long rows)
{
    long row = (long)pane->top_row + rows;
    while (row < 0 && pane->top)
        row += (long)count_rows(pane, --pane->top, SIZE_MAX);
    for (long height; pane->top + 1 < pane->count &&
                      row >= (height = (long)count_rows(pane, pane->top, SIZE_MAX));
         pane->top++)
        row -= height;
    long last = (long)count_rows(pane, pane->top, SIZE_MAX) - 1;
    pane->top_row = (size_t)MAX(MIN(row, last), 0);
}

bool patch_pane_scroll(struct patch_pane *pane, long rows)
{
    size_t top = pane->top, top_row = pane->top_row;
    if (!pane->count)
        return false;
    move_top(pane, rows);
    long left = -(long)pane->top_row;
    for (size_t line = pane->top; line < pane->count && left < pane->area.rows; line++)
        left += (long)count_rows(pane, line, SIZE_MAX);
    if (left < pane->area.rows)
        move_top(pane, left - pane->area.rows);
    return top != pane->top || top_row != pane->top_row;
}

/* The first match that starts from `from` up to but not including `to`; else `to`. */
static size_t find_in(const struct glyphs *text, size_t from, size_t to,
                      const struct glyphs *wanted)
{
    for (; wanted->count && from < to && from + wanted->count <= text->count; from++) {
        size_t same = 0;
        while (same < wanted->count &&
               towlower((wint_t)text->items[from + same]) == towlower((wint_t)wanted->items[same]))
            same++;
        if (same == wanted->count)
            return from;
    }
    return to;
}

static void draw_row(struct pen *pen, const struct patch_line *line, size_t start, size_t end,
                     const struct glyphs *wanted)
{
    /* A match may have begun in the row above. */
    size_t from = start - MIN(start, MAX(wanted->count, 1) - 1);
    for (size_t at = start; at < end;) {
        size_t found = find_in(&line->text, from, end, wanted);
        size_t plain_end = MAX(found, at), marked_end = MIN(found + wanted->count, end);
        pen_glyphs(pen, line->style, line->text.items + at, plain_end - at);
        pen_glyphs(pen, STYLE_CHOSEN, line->text.items + plain_end, marked_end - plain_end);
        from = at = marked_end;
    }
}

void patch_pane_draw(struct patch_pane *pane, struct area area, const char *search)
{
    struct glyphs wanted = glyphs_from(search ?: "", strlen(search ?: ""));
    pane->area = area;
    patch_pane_scroll(pane, 0);
    long row = -(long)pane->top_row;
    for (size_t index = pane->top; index < pane->count && row < area.rows; index++) {
        const struct patch_line *line = &pane->lines[index];
        size_t at = 0;
        do {
            size_t end = row_end(pane, &line->text, at);
            struct pen pen = pen_at(area, (int)MAX(row, -1));
            if (line->number && !at)
                pen_format(&pen, index + 1 == pane->match ? STYLE_KEY : STYLE_DIM, "%*ld",
                           pane->number_width, line->number);
            pen.column = MIN(area.left + pane->number_width + 1, pen.end);
            if (row >= 0)
                draw_row(&pen, line, at, end, &wanted);
            at = end;
        } while (++row < area.rows && at < line->text.count);
    }
    draw_scrollbar(area, pane->top, pane->count);
    free(wanted.items);
}

bool patch_pane_find(struct patch_pane *pane, const char *search, int direction)
{
    struct glyphs wanted = glyphs_from(search, strlen(search));
    size_t line = pane->match ? pane->match - 1 : direction > 0 ? SIZE_MAX : pane->count;
    bool found = false;
    while (!found && (line += (size_t)direction) < pane->count) {
        const struct glyphs *text = &pane->lines[line].text;
        size_t glyph = find_in(text, 0, text->count, &wanted);
        if (!(found = glyph < text->count))
            continue;
        pane->match = line + 1;
        pane->top = line;
        pane->top_row = count_rows(pane, line, glyph) - 1;
        move_top(pane, pane->area.rows > 2 * CONTEXT_ROWS ? -CONTEXT_ROWS : 0);
    }
    free(wanted.items);
    return found;
}

void patch_pane_release(struct patch_pane *pane)
{
    for (size_t i = 0; i < pane->count; i++)
        free(pane->lines[i].text.items);
    free(pane->lines);
    *pane = (struct patch_pane){ 0 };
}
