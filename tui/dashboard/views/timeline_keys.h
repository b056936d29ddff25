/* timeline_keys.h - the keys of a timeline, and the subview that shows one alone. */
#pragma once

#include "tui/dashboard/model/state.h"

extern const struct dashboard_view timeline_view;

bool timeline_keys_have_focus(const struct dashboard *dashboard);

/* Opens all of the row under the cursor. */
void timeline_keys_inspect(struct dashboard *dashboard);

/* Forgets the search and shows every step. False if there was nothing to clear. */
bool timeline_keys_clear(struct dashboard *dashboard);

/* These give the timeline the focus. */
void timeline_keys_next(struct dashboard *dashboard);
void timeline_keys_prompt(struct dashboard *dashboard);
void timeline_keys_search(struct dashboard *dashboard);
void timeline_keys_narrow(struct dashboard *dashboard);

#define TIMELINE_ACTIONS                                                                           \
    { { 'n', 'N' },                                                                                \
      "n/N",                                                                                       \
      NULL,                                                                                        \
      "the next notable step, worst first, or the next match; and back",                           \
      timeline_keys_next,                                                                          \
      NULL },                                                                                      \
        { { 'f' }, "f", NULL, "only the notable steps, or all", timeline_keys_narrow, NULL },      \
        { { '[', ']' }, "[/]", NULL, "the previous or next prompt", timeline_keys_prompt, NULL },  \
    {                                                                                              \
        { '/' }, "/", NULL, "search the prompts, steps and effects", timeline_keys_search, NULL    \
    }
