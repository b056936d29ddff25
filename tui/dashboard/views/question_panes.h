/* question_panes.h - the panes below the queue's list: what the agent says of the cursor's row,
 * what the supervisor saw, and the preview. Each shares its top edge with the pane above it, so a
 * height here counts a pane's rows and its bottom edge. */
#pragma once

#include "tui/dashboard/model/state.h"

/* Zeroed, there are none. */
struct question_panes {
    const struct queue_row *row;
    struct json_object *request;
    int columns; /* of their text */
    struct page claims, facts, preview;
};

#define AUTO_QUESTION_PANES AUTO(question_panes_release)
void question_panes_release(struct question_panes *panes);

/* Chooses the fullest wording that fits in that height. If none does, the preview scrolls. */
void question_panes_fill(struct question_panes *panes, const struct queue_row *row, int columns,
                         int height);

/* With the whole preview, and with just enough of it to scroll through. */
int question_panes_height(const struct question_panes *panes);
int question_panes_least_height(const struct question_panes *panes);

/* The area starts with the edge that they share with what is above. */
void question_panes_draw(const struct question_panes *panes, struct preview_scroll *scroll,
                         struct area area);
