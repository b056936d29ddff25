/* screen_layout.h - paints the whole screen: the header, the view, any overlay, and the footer. */
#pragma once

#include "tui/dashboard/model/state.h"

/* Also sets board->wake_ms. */
void frame_paint(struct board *board);

/* What has the keys, unless a prompt does. */
const struct view *frame_top(const struct board *board);
