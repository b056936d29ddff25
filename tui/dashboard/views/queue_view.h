/* queue_view.h - the Queue view: the live runs, the waiting requests, the detail of one of them,
 * and recent activity. queue_view.c draws it, and queue_keys.c has its keys. */
#pragma once

#include "tui/dashboard/model/state.h"

enum queue_pane { PANE_LIST, PANE_DETAIL, PANE_RUNS, PANE_ACTIVITY, QUEUE_PANES };

extern const struct dashboard_view queue_view;

extern const struct key_action queue_actions[];

void queue_keys_hint(struct dashboard *dashboard, struct pen *pen);
