/* screen_state.h - all that a program has done to its terminal: the cells and the modes. */
#pragma once

#include "share/base/json.h"
#include "supervisor/terminal/modes.h"
#include "supervisor/terminal/vterm_screen.h"

struct display {
    struct canvas *canvas;
    struct modes modes;
    struct buffer backlog; /* plain lines that the canvas has not had yet */
    uint64_t version;
};

/* A size of 0, which means that it is not known, counts as 24 by 80. */
void display_init(struct display *display, int rows, int columns);
void display_release(struct display *display);
void display_resize(struct display *display, int rows, int columns);
void display_take(struct display *display, const struct token *token);

/* Takes a terminal that shows the program back to how a shell expects it. */
void display_add_leave(struct display *display, struct buffer *out);

/* The way back from there. The main screen is as it was left, so it is painted only if whole. */
void display_add_enter(struct display *display, bool whole, struct buffer *out);

/* The fields of a `screen` reply. */
void display_describe(struct display *display, struct json_object *reply);
