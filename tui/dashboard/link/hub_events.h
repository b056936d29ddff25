/* hub_events.h - what the hubs' events do to the board. */
#pragma once

#include "tui/dashboard/model/state.h"

extern const struct host_handlers news_handlers;

/* Tells each run whether a person is looking, and whether its usage is on the screen. */
void news_subscribe(struct board *board, bool looking);

/* Asks again how many requests were missed. */
void news_count_missed(struct host *host);
