/* screen_state.h - all that a program has done to its terminal: the cells and the modes. */
#pragma once

#include "share/base/json.h"
#include "share/vt/terminal_modes.h"
#include "supervisor/helpers/screen/vterm_screen.h"

struct screen_state {
    struct vterm_screen *emulator;
    struct terminal_modes modes;
    struct buffer backlog; /* plain lines that the emulator has not had yet */
    uint64_t version;
};

/* A size of 0, which means that it is not known, counts as 24 by 80. */
void screen_state_init(struct screen_state *screen, int rows, int columns);
void screen_state_release(struct screen_state *screen);
void screen_state_resize(struct screen_state *screen, int rows, int columns);
void screen_state_take(struct screen_state *screen, const struct token *token);

/* Brings the emulator up to date with all that was taken. */
void screen_state_flush(struct screen_state *screen);

/* Takes a terminal that shows the program back to how a shell expects it. */
void screen_state_add_leave(struct screen_state *screen, struct buffer *out);

/* The reverse of that. The main screen is as it was left, so it is painted only if whole. */
void screen_state_add_enter(struct screen_state *screen, bool whole, struct buffer *out);

/* The fields of a `screen` reply. */
void screen_state_describe(struct screen_state *screen, struct json_object *reply);
