/* paint.h - an emulated screen's cells as escape sequences, and as the spans of the control
 * protocol. */
#pragma once

#include "share/base/json.h"
#include "supervisor/helpers/screen/vterm_screen.h"

/* Fills a terminal of that size, from the line of its cursor on, and puts the cursor in its place.
 * What the terminal showed scrolls away. Where the emulated screen is taller, the cursor's row is
 * kept. */
void paint_cells(const struct vterm_screen *emulator, int rows, int columns, struct buffer *out);

/* Sets the rendition that the program writes with. Appends nothing for the default one. */
void paint_pen(const struct vterm_screen *emulator, struct buffer *out);

/* The `lines` of a `screen` reply. */
struct json_object *paint_spans(const struct vterm_screen *emulator);
