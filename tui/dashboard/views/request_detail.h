/* request_detail.h - what a request is, why it is held, and who asked. */
#pragma once

#include "tui/dashboard/model/state.h"

/* For the pane beside or below the queue. */
void detail_draw(const struct row *row, struct area inside);

/* Opens a dialog with all of it. */
void detail_inspect(struct board *board, const struct row *row);

/* Every chosen request that still waits, under its group. */
void detail_list(const struct inbox *inbox, const struct choice *choice, struct page *page);
