/* history_tail.h - follows the history, and sends its newest rows and steps as `activity` events.
 */
#pragma once

#include "tui/hub/hub.h"

void history_tail_start(struct hub *hub);
