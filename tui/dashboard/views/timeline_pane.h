/* timeline_pane.h - draws a run's timeline, and keeps it up to date while it is in sight. */
#pragma once

#include "tui/dashboard/model/state.h"

/* Makes dashboard->timeline that run's. */
void timeline_pane_choose(struct dashboard *dashboard, struct hub_link *link, int64_t run,
                          const char *label);

/* Asks the hub for what is new, if that is due. */
void timeline_pane_refresh(struct dashboard *dashboard);

/* pane is its number in the view. */
void timeline_pane_draw(struct dashboard *dashboard, struct area inside, int pane);

/* How a step stands out, in three columns. */
void timeline_pane_draw_mark(struct pen *pen, const struct run_step_row *step);

/* A step's tool and title, and as many of its effects as fit. */
void timeline_pane_draw_step(struct pen *pen, const struct run_step_row *step, bool with_effects);

/* A prompt or an answer, in quotes, with spaces for its line breaks. */
void timeline_pane_draw_words(struct pen *pen, enum draw_style style, const char *text);
