/* terminal_modes.h - the modes that a program has set in its terminal. They are reset when the
 * terminal is used for something else, and restored afterwards. A zeroed struct is a terminal as a
 * shell leaves it. */
#pragma once

#include "share/vt/escape_tokens.h"

#include <stdint.h>

enum { KEYBOARD_DEPTH = 8 };

/* The kitty keyboard protocol's flags, of which each of the two screens has a stack. */
struct keyboard_stack {
    int flags[KEYBOARD_DEPTH + 1];
    int depth;
};

struct terminal_modes {
    uint32_t switched; /* a bit for each DEC mode that is not at its default */
    bool alternate;
    bool insert;
    bool keypad;
    bool line_drawing;
    int cursor_shape;
    int other_keys;  /* xterm's modifyOtherKeys */
    int top, bottom; /* the scrolling region; 0 for the screen's edge */
    struct keyboard_stack keyboards[2];
};

void modes_note(struct terminal_modes *modes, const struct token *token);
bool modes_show_cursor(const struct terminal_modes *modes);
bool modes_is_alternate_screen(int dec_mode);

/* Each appends sequences that leave the main screen's cursor where it is. modes_add_screen comes
 * before any painting and modes_add_rest after it; modes_add_undo takes back both. */
void modes_add_screen(const struct terminal_modes *modes, struct buffer *out);
void modes_add_rest(const struct terminal_modes *modes, struct buffer *out);
void modes_add_undo(const struct terminal_modes *modes, struct buffer *out);

/* For a terminal whose modes are not known. */
void modes_add_reset(struct buffer *out);
