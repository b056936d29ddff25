/* input.h - hands keys to what is on top, and has those that work in every view. */
#pragma once

#include "tui/dashboard/model/state.h"

extern const struct action input_actions[];

/* Paints after each key, so that the next one acts on what is on the screen. */
void input_read(struct board *board);

/* Stops this process, with the terminal given back, until it is continued. */
void input_suspend(struct board *board);
