/* view_history.h - the History view: a window of rows that slides over one machine's log. */
#pragma once

#include "tui/dashboard/model/state.h"

void history_view_grew(struct board *board, const struct host *host);
void history_view_rules_changed(struct board *board);

/* Goes to the view, showing the requests that nobody answered. */
void history_view_show_missed(struct board *board);
