/* prompt.h - a line of text typed in the footer. */
#pragma once

#include "tui/dashboard/model/state.h"

struct prompt_spec {
    const char *label;
    const char *example; /* shown while it is empty; may be NULL */
    bool live;           /* done is called at every change, and on Esc with the first text */
    void (*done)(struct board *board, const char *text);
};

void prompt_open(struct board *board, struct prompt_spec spec, const char *text);
void prompt_close(struct board *board);
void prompt_key(struct board *board, int key);

/* Leaves the pen where the cursor belongs. */
void prompt_draw(struct board *board, struct pen *pen);
