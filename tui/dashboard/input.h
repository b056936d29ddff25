/* input.h - routes keys to the view or overlay on top, and has the keys that work in every view. */
#pragma once

#include "tui/dashboard/model/state.h"

extern const struct key_action input_actions[];

/* Paints after each key, so that the next one acts on what is on the screen. */
void input_read(struct dashboard *dashboard);

/* Stops this process, with the terminal given back, until it is continued. */
void input_suspend(struct dashboard *dashboard);
