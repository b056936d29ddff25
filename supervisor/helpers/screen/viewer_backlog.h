/* viewer_backlog.h - what one viewer is to be sent. While the viewer is hidden the program's output
 * is kept, and replayed when it shows again: only that leaves the terminal's scrollback right. A
 * viewer that has missed too much gets a repaint of the screen instead. */
#pragma once

#include "supervisor/helpers/screen/clipboard_filter.h"
#include "supervisor/helpers/screen/screen_state.h"

struct viewer_backlog {
    struct buffer frames; /* ready for the socket */
    struct buffer output; /* not yet in a frame */
    bool shown;
    bool lost; /* output has been dropped */
    bool open; /* output ends within a sequence */
    struct clipboard_filter clipboard;
    int64_t may_copy_until_ms; /* by the steady clock */
};

/* Call it after screen_state_take. */
void viewer_backlog_take(struct viewer_backlog *backlog, struct screen_state *screen,
                         const struct token *token, int64_t now_ms);

/* The person has pressed a key in this viewer, so for a moment the run may set its clipboard. */
void viewer_backlog_note_key(struct viewer_backlog *backlog, int64_t now_ms);

/* Puts a shown viewer's output in a frame. */
void viewer_backlog_flush(struct viewer_backlog *backlog, struct screen_state *screen);

void viewer_backlog_show(struct viewer_backlog *backlog, struct screen_state *screen);
void viewer_backlog_hide(struct viewer_backlog *backlog, struct screen_state *screen);

/* After viewer_backlog_hide, for a viewer that visits the dashboard: curses ends with a carriage
 * return. */
void viewer_backlog_keep_column(struct viewer_backlog *backlog, struct screen_state *screen);
void viewer_backlog_release(struct viewer_backlog *backlog);
