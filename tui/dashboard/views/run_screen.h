/* run_screen.h - draws a run's own screen from a `screen` reply. */
#pragma once

#include "share/base/json.h"
#include "tui/dashboard/widgets/draw.h"

/* If it has more rows than the area, the last that hold anything are shown. */
void mirror_draw(struct json_object *screen, struct area inside);
