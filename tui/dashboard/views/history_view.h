/* history_view.h - the History view: a window of rows that slides over one machine's log. */
#pragma once

#include "tui/dashboard/model/state.h"

extern const struct dashboard_view history_view;

/* That machine's history has new rows. */
void history_view_grew(struct dashboard *dashboard, const struct hub_link *link);

/* Goes to the view, showing the requests that nobody answered. */
void history_view_show_missed(struct dashboard *dashboard);
