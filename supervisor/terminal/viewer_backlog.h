/* viewer_backlog.h - what one viewer is to be sent. While the viewer is hidden the program's output
 * is kept, and replayed when it shows again: only that leaves the terminal's scrollback right. A
 * viewer that has missed too much gets a painting of the screen instead. */
#pragma once

#include "supervisor/terminal/screen_state.h"

struct feed {
    struct buffer frames; /* ready for the socket */
    struct buffer output; /* not yet in a frame */
    bool shown;
    bool lost; /* output has been dropped */
    bool open; /* output ends within a sequence */
};

/* Call it after the display has taken the token. */
void feed_take(struct feed *feed, struct display *display, const struct token *token);

/* Puts a shown viewer's output in a frame. */
void feed_flush(struct feed *feed, struct display *display);

void feed_show(struct feed *feed, struct display *display);
void feed_hide(struct feed *feed, struct display *display);

/* After feed_hide, for a viewer that visits the dashboard: curses ends with a carriage return. */
void feed_keep_column(struct feed *feed, struct display *display);
void feed_release(struct feed *feed);
