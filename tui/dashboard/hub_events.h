/* hub_events.h - applies the hubs' events to the dashboard's state. */
#pragma once

#include "tui/dashboard/model/state.h"

extern const struct hub_link_handlers hub_events_handlers;
