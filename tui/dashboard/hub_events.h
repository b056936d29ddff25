/* hub_events.h - applies the hubs' events to the dashboard's state, and subscribes to them. */
#pragma once

#include "tui/dashboard/model/state.h"

extern const struct hub_link_handlers hub_events_handlers;

/* Tells each run whether a user is watching it, and whether its resource usage is on the screen. */
void hub_events_subscribe(struct dashboard *dashboard, bool looking);
