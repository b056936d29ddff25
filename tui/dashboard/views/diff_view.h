/* diff_view.h - the subview of what a run or a step has changed: its files beside one's patch. */
#pragma once

#include "tui/dashboard/views/review_keys.h"

extern const struct dashboard_view diff_view;

void diff_view_open(struct dashboard *dashboard, struct review_subject subject);

/* What it shows, while it is open. */
struct review_subject diff_view_subject(const struct dashboard *dashboard);
