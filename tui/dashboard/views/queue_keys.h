/* queue_keys.h - what keys do in the Queue view. */
#pragma once

#include "tui/dashboard/model/state.h"

enum queue_pane { PANE_LIST, PANE_DETAIL, PANE_RUNS, PANE_ACTIVITY, QUEUE_PANES };

extern const struct action queue_actions[];

void queue_keys_hint(struct board *board, struct pen *pen);
