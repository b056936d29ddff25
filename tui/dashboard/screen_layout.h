/* screen_layout.h - paints the whole screen: the header, the view, any overlay, and the footer. */
#pragma once

#include "tui/dashboard/model/state.h"

enum { VIEW_COUNT = 4 };

/* In the order of their tabs. */
extern const struct dashboard_view *const screen_layout_views[VIEW_COUNT];

/* Also sets dashboard->wake_ms. */
void screen_layout_paint(struct dashboard *dashboard);

/* The view or overlay that receives keys, unless a prompt is open. */
const struct dashboard_view *screen_layout_top(const struct dashboard *dashboard);
