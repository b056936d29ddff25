/* draw.h - drawing on top of ncurses. Every string is escaped here, and one that does not fit is
 * visibly cut. Positions outside the terminal are harmless. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

enum draw_style {
    STYLE_PLAIN,
    STYLE_DIM,
    STYLE_STRONG,
    STYLE_GOOD,
    STYLE_BAD,
    STYLE_WARN,
    STYLE_ALARM,
    STYLE_KEY,
    STYLE_READ,
    STYLE_WRITE,
    STYLE_EXEC,
    STYLE_NET,
    STYLE_CHOSEN,
    STYLE_COUNT,
};

struct area {
    int top, left, rows, columns;
};

/* Writes along one row, up to but not including the column `end`. */
struct pen {
    int row, column, end;
};

/* A list's cursor, and the first row that is in sight. */
struct scroller {
    size_t cursor;
    size_t top;
};

enum cut { CUT_END, CUT_MIDDLE };

/* The attributes of a cell of a run's screen. A colour of -1 is the terminal's default. */
struct cell_attributes {
    int foreground, background;
    bool bold, underline, reverse;
};

/* Text as it is shown, in printable characters alone. */
struct glyphs {
    wchar_t *items;
    size_t count;
    int width;
};

void draw_set_up_colours(void);

/* Clears the frame and gives its size. */
struct area draw_begin(void);

/* Shows the frame, with the terminal's cursor at the pen, or hidden for NULL. */
void draw_show(const struct pen *cursor);

/* Returns fancy in a UTF-8 locale, and plain in any other. */
const char *draw_symbol(const char *fancy, const char *plain);

/* Draws the edge of an area, joining edges that it meets, and returns what lies inside. */
struct area draw_frame(struct area area, enum draw_style style);

/* A pen for the top edge of the frame around that inside. */
struct pen draw_title(struct area inside, const char *title, bool focused);

/* On the frame's right edge, if not all rows are shown. */
void draw_scrollbar(struct area inside, size_t first, size_t total);

void draw_clear(struct area area);
void draw_dim(struct area area);
void draw_highlight(struct area area, int row);

struct pen pen_at(struct area area, int row);
void pen_text(struct pen *pen, enum draw_style style, const char *text);
void pen_format(struct pen *pen, enum draw_style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void pen_cut(struct pen *pen, enum draw_style style, const char *text, enum cut cut);

/* Writes text in a column of that width, followed by a space. */
void pen_cell(struct pen *pen, enum draw_style style, const char *text, int width, enum cut cut);

/* Writes text right-aligned at the pen's end, and moves the end left past it and a space. */
void pen_right(struct pen *pen, enum draw_style style, const char *text, int width);

/* A key and what it does, for the footer; nothing if they do not fit. */
void pen_hint(struct pen *pen, const char *key, const char *text);

void pen_glyphs(struct pen *pen, enum draw_style style, const wchar_t *glyphs, size_t count);

/* Returns the rest of the text, which did not fit. */
const char *pen_with_attributes(struct pen *pen, struct cell_attributes attributes,
                                const char *text);

/* The caller frees the items. */
struct glyphs glyphs_from(const char *bytes, size_t size);

/* In columns; a very long text counts as merely wider than any terminal. */
int glyphs_width(const char *text);

void scroller_move(struct scroller *scroller, long rows, size_t count);

/* Brings the cursor within count, and into sight. */
void scroller_fit(struct scroller *scroller, size_t count, int rows);
