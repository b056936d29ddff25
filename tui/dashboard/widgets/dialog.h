/* dialog.h - a page on top of the view, which scrolls, and may ask for a yes. */
#pragma once

#include "tui/dashboard/model/state.h"

struct dialog {
    char *title;
    struct page page;
    size_t top;
    int64_t token; /* tells a late reply whether this is still its dialog */

    /* For a question: what y does. The dialog closes afterwards. */
    char *yes;
    void (*confirmed)(struct board *board, const struct dialog *dialog);
    struct choice choice;
    int64_t subject, detail;
    char *text;
};

extern const struct view dialog_view;

struct dialog *dialog_open(struct board *board, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void dialog_close(struct board *board);

/* The open dialog with its page emptied, if the reply is ok and was meant for it; else NULL. A
 * failure is put on the page. */
struct dialog *dialog_refill(struct board *board, const struct call *call,
                             struct json_object *reply);

/* Draws a page over the area, from the row *top, which it keeps within bounds. */
void dialog_draw_page(struct board *board, struct area area, const char *title,
                      const struct page *page, size_t *top, int least_rows);
