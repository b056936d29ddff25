/* history_rows.h - rows of the history, as the Activity pane and the events show them. */
#pragma once

#include "tui/dashboard/model/state.h"

/* A copy of bounded size, with only the fields that are shown. The caller releases it. */
struct json_object *history_rows_copy(struct json_object *row);

void history_rows_draw(struct pen *pen, const struct hub_link *link, struct json_object *row,
                       int run_width, bool with_date);

/* Draws the Activity pane: the newest steps of every machine, and events that belong to none. */
void history_rows_draw_activity(const struct dashboard *dashboard, struct area outer);
