/* transcript.h - turns a terminal's output into plain lines of text.
 *
 * Ordinary output is taken line by line, so a long line stays whole and a progress bar leaves only
 * its last state. While a program moves the cursor up to redraw, lines are not final until they
 * scroll off the emulated screen, so they are taken from there. A zeroed struct is a new one. */
#pragma once

#include "supervisor/helpers/screen/screen_state.h"

struct transcript {
    struct buffer text; /* final lines; the owner empties it */

    struct buffer line; /* the unfinished one */
    bool returned;      /* the cursor is back at its start */

    bool from_screen;
    int taken_rows;  /* so many at the top of the screen are in the transcript already */
    int plain_lines; /* since the last redraw */
};

/* For a transcript that begins while the screen already shows something. */
void transcript_begin_with_screen(struct transcript *transcript, struct screen_state *screen);

/* Gives the token to the screen too. */
void transcript_take(struct transcript *transcript, struct screen_state *screen,
                     const struct token *token);

/* Appends what is on the screen but not yet final. */
void transcript_add_rest(const struct transcript *transcript, struct screen_state *screen,
                         struct buffer *out);

void transcript_release(struct transcript *transcript);
