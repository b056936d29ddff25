/* patch_pane.h - one file's patch, coloured, numbered and wrapped, with search. A zeroed one is
 * empty. */
#pragma once

#include "tui/dashboard/widgets/draw.h"

struct patch_pane {
    struct patch_line *lines;
    size_t count;
    int number_width;

    /* The first line in sight, and how many of its rows are above that. */
    size_t top;
    size_t top_row;
    struct area area; /* when it was last drawn */

    size_t match; /* the line that was found last, plus 1; or 0 */
};

void patch_pane_fill(struct patch_pane *pane, const char *patch);

/* Marks what matches search, which may be NULL. */
void patch_pane_draw(struct patch_pane *pane, struct area area, const char *search);

/* Returns false if it was at that end already. */
bool patch_pane_scroll(struct patch_pane *pane, long rows);

/* Brings the next (direction 1) or previous line that has the text into sight, whatever its letter
 * case. With no match yet it starts from that end. False if there is no more. */
bool patch_pane_find(struct patch_pane *pane, const char *search, int direction);

void patch_pane_release(struct patch_pane *pane);
