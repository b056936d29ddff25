/* vterm_screen.h - the cells of a run's screen, kept by libvterm. libvterm trusts its input: too
 * many arguments, a C1 control, a pile of combining marks or a resize can each crash it. So it is
 * given only sequences from a list, rebuilt with bounded values, and is never resized. */
#pragma once

#include "supervisor/terminal/escape_tokens.h"

#include <vterm.h>

struct canvas {
    VTerm *vterm;
    VTermState *state;
    VTermScreen *screen;
    int rows, columns;
    struct buffer answers; /* what a terminal would have sent back; the owner empties it */

    bool alternate;
    unsigned marks; /* characters in a row that did not move the cursor */
    char last[4];   /* the last character, for REP */
    size_t last_size;
};

/* libvterm has no faint attribute, so this font stands for it. */
enum { FAINT_FONT = 1 };

struct canvas *canvas_new(int rows, int columns);
void canvas_free(struct canvas *canvas);
void canvas_take(struct canvas *canvas, const struct token *token);

/* The same for whole tokens, as bytes. */
void canvas_write(struct canvas *canvas, const char *bytes, size_t size);

VTermPos canvas_cursor(const struct canvas *canvas);

/* Appends the cell's characters; a blank one is a space. */
void canvas_add_cell_text(const VTermScreenCell *cell, struct buffer *out);

/* Reads a row into cells, which has room for all columns. Returns how many are left without the
 * blanks at its end. Step through them by their widths. */
int canvas_read_row(const struct canvas *canvas, int row, VTermScreenCell *cells);
