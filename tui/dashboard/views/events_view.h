/* events_view.h - the subview of raw events: a window of rows that slides over one machine's log.
 */
#pragma once

#include "tui/dashboard/views/review_keys.h"

extern const struct dashboard_view events_view;

/* Shows the events of that run or step, or with no link all of the shown machine's. */
void events_view_open(struct dashboard *dashboard, struct review_subject subject);

/* The run of the row under the cursor. */
struct review_subject events_view_subject(struct dashboard *dashboard);

/* That machine's history has new rows. */
void events_view_grew(struct dashboard *dashboard, const struct hub_link *link);

/* Opens it on the requests that nobody answered. */
void events_view_show_missed(struct dashboard *dashboard);
