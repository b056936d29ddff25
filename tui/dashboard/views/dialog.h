/* dialog.h - a scrolling page on top of the view, which may ask for confirmation. */
#pragma once

#include "tui/dashboard/model/state.h"

struct dialog {
    char *title;
    struct page page;
    size_t top;
    int64_t token; /* tells a late reply whether this is still its dialog */

    const struct key_action *actions; /* further keys, which come first; may be NULL */

    /* For a confirmation: the hint for y, what y does, and data for that. The dialog then
     * closes. */
    char *yes;
    void (*confirmed)(struct dashboard *dashboard, const struct dialog *dialog);
    struct selection selection;
    struct hub_link *link;
    int64_t subject, detail;
    char *text;
};

extern const struct dashboard_view dialog_view;

struct dialog *dialog_open(struct dashboard *dashboard, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void dialog_close(struct dashboard *dashboard);

/* The open dialog with its page emptied, if the reply is ok and was meant for it; else NULL. A
 * failure is put on the page. */
struct dialog *dialog_refill(struct dashboard *dashboard, const struct hub_call *call,
                             struct json_object *reply);

/* Draws a page over the area, from the row *top, which it keeps within bounds. */
void dialog_draw_page(struct dashboard *dashboard, struct area area, const char *title,
                      const struct page *page, size_t *top, int min_rows);
