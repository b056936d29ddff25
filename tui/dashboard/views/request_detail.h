/* request_detail.h - what a request is, why it is held, and who asked. */
#pragma once

#include "tui/dashboard/model/state.h"

/* For the pane beside or below the queue. */
void request_detail_draw(const struct queue_row *row, struct area inside);

/* Opens a dialog with all of it. */
void request_detail_inspect(struct dashboard *dashboard, const struct queue_row *row);

/* Every chosen request that still waits, under its group. */
void request_detail_list(const struct request_list *requests, const struct selection *selection,
                         struct page *page);
