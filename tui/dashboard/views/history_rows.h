/* history_rows.h - rows of the history, as the Activity pane and the History view show them. */
#pragma once

#include "tui/dashboard/model/state.h"

/* A copy of bounded size, with only the fields that are shown. The caller releases it. */
struct json_object *ledger_keep(struct json_object *row);

void ledger_draw(struct pen *pen, const struct host *host, struct json_object *row, int run_width,
                 bool with_date);

/* The newest rows of every host. */
void ledger_draw_activity(const struct board *board, struct area outer);
