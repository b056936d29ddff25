/* draw.h - drawing. Every string that is drawn is made safe here, and one that does not fit is
 * visibly cut. Positions outside the terminal are harmless. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

enum style {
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

enum cut { CUT_END, CUT_MIDDLE };

/* A cell of another program's screen. A colour of -1 is the terminal's own. */
struct look {
    int foreground, background;
    bool bold, underline, reverse;
};

/* Text as it is shown, in printable characters alone. */
struct glyphs {
    wchar_t *items;
    size_t count;
    int width;
};

void canvas_set_up_colours(void);

/* Clears the frame and gives its size. */
struct area canvas_begin(void);

/* Shows the frame, with the terminal's cursor at the pen, or hidden for NULL. */
void canvas_show(const struct pen *cursor);

/* The first in a UTF-8 locale, and else the second. */
const char *canvas_sign(const char *fancy, const char *plain);

/* Draws the edge of an area, joining edges that it meets, and returns what lies inside. */
struct area canvas_frame(struct area area, enum style style);

/* A pen for the top edge of the frame around that inside. */
struct pen canvas_title(struct area inside, const char *title, bool focused);

/* On the frame's right edge, if not all rows are shown. */
void canvas_scrollbar(struct area inside, size_t first, size_t total);

void canvas_clear(struct area area);
void canvas_dim(struct area area);
void canvas_highlight(struct area area, int row);

struct pen pen_at(struct area area, int row);
void pen_text(struct pen *pen, enum style style, const char *text);
void pen_format(struct pen *pen, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void pen_cut(struct pen *pen, enum style style, const char *text, enum cut cut);

/* A column of that width, and a space. */
void pen_cell(struct pen *pen, enum style style, const char *text, int width, enum cut cut);

/* At the right end, which then moves left past it and a space. */
void pen_right(struct pen *pen, enum style style, const char *text, int width);

/* A key and what it does, for the footer; nothing if they do not fit. */
void pen_hint(struct pen *pen, const char *key, const char *text);

void pen_glyphs(struct pen *pen, enum style style, const wchar_t *glyphs, size_t count);

/* Returns the rest of the text, which did not fit. */
const char *pen_look(struct pen *pen, struct look look, const char *text);

/* The caller frees the items. */
struct glyphs glyphs_from(const char *bytes, size_t size);

/* In columns; a very long text counts as merely wider than any terminal. */
int glyphs_width(const char *text);
