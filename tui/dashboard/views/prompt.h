/* prompt.h - a line of text typed in the footer. */
#pragma once

#include "tui/dashboard/model/state.h"

struct prompt_spec {
    const char *label;
    const char *example; /* shown while it is empty; may be NULL */
    bool live;           /* call done at every change, and on Esc with the initial text */
    void (*done)(struct dashboard *dashboard, const char *text);
};

void prompt_open(struct dashboard *dashboard, struct prompt_spec spec, const char *text);
void prompt_close(struct dashboard *dashboard);
void prompt_key(struct dashboard *dashboard, int key);

/* Leaves the pen where the cursor belongs. */
void prompt_draw(struct dashboard *dashboard, struct pen *pen);
