/* vterm_screen.h - the cells of a run's screen, kept by libvterm. libvterm trusts its input: too
 * many arguments, a C1 control, a pile of combining marks or a resize can each crash it. So it is
 * given only sequences from a list, rebuilt with bounded values, and is never resized. */
#pragma once

#include "share/vt/escape_tokens.h"

#include <vterm.h>

struct vterm_screen {
    VTerm *vterm;
    VTermState *state;
    VTermScreen *screen;
    int rows, columns;
    struct buffer answers; /* what a terminal would have sent back; the owner empties it */

    /* Unless NULL, this gets each row that scrolls off the top of the main screen. */
    void (*scrolled_off)(const VTermScreenCell *cells, int count, void *data);
    void *scrolled_off_data;

    bool alternate;
    unsigned marks; /* characters in a row that did not move the cursor */
    char last[4];   /* the last character, for REP */
    size_t last_size;
};

/* libvterm has no faint attribute, so this font stands for it. */
enum { FAINT_FONT = 1 };

struct vterm_screen *vterm_screen_new(int rows, int columns);
void vterm_screen_free(struct vterm_screen *emulator);
void vterm_screen_take(struct vterm_screen *emulator, const struct token *token);

/* The same for whole tokens, as bytes. */
void vterm_screen_write(struct vterm_screen *emulator, const char *bytes, size_t size);

VTermPos vterm_screen_cursor(const struct vterm_screen *emulator);

/* Appends the cell's characters; a blank one is a space. */
void vterm_screen_add_cell_text(const VTermScreenCell *cell, struct buffer *out);

/* Reads a row into cells, which has room for all columns. Returns how many are left without the
 * blanks at its end. Step through them by their widths. */
int vterm_screen_read_row(const struct vterm_screen *emulator, int row, VTermScreenCell *cells);
