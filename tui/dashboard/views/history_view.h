/* history_view.h - the History view: one machine's runs, newest first, and the chosen one's report.
 * From there it goes down to the run's timeline, and to events. */
#pragma once

#include "tui/dashboard/views/review_keys.h"

extern const struct dashboard_view history_view;

/* The run under the cursor. */
struct review_subject history_view_subject(const struct dashboard *dashboard);

/* A run of that machine has started or ended. */
void history_view_runs_changed(struct dashboard *dashboard, const struct hub_link *link);
