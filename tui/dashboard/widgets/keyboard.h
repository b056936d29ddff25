/* keyboard.h - reads keys and the mouse, and tells them from pasted text, which must never answer
 * a request. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTROL(letter) ((letter)&0x1f)

/* A key is a character, or one of these. */
enum {
    PRESS_TAB = '\t',
    PRESS_ENTER = '\r',
    PRESS_ESCAPE = 27,
    PRESS_BACKSPACE = 127,
    PRESS_UP = 0x110000,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_DELETE,
    PRESS_BACK_TAB,
    PRESS_PASTE_START,
    PRESS_PASTE_END,
    PRESS_UNKNOWN,
    PRESS_MOUSE = 1 << 30, /* and above: see keyboard_mouse */
};

enum mouse_action { MOUSE_CLICK, MOUSE_WHEEL_UP, MOUSE_WHEEL_DOWN };

struct mouse_event {
    enum mouse_action action;
    int row, column;
};

/* A report of the mouse that has begun to arrive. */
struct mouse_report {
    enum { MOUSE_NO_REPORT, MOUSE_DECIMAL, MOUSE_BYTES } form;
    int values[3]; /* the button, the column and the row */
    size_t count;
};

/* The keys that arrived together. */
struct key_burst {
    int keys[512];
    size_t count;
    bool pasted;
    bool bracketed; /* the terminal marked the paste; otherwise it is a guess from the speed */
};

/* Zeroed, it is ready. */
struct keyboard {
    struct mouse_report mouse;
    bool in_brackets;
    int64_t pasted_ms; /* when pasted text last arrived */
};

void keyboard_set_up(void);

/* Takes what has been typed, without waiting. A full burst means that there may be more. */
void keyboard_read(struct keyboard *keyboard, int64_t now_ms, struct key_burst *burst);

/* Fills burst->pasted and burst->bracketed. */
void keyboard_detect_paste(struct keyboard *keyboard, int64_t now_ms, struct key_burst *burst);

/* Waits to see whether another key follows, as when one is held down or a word is typed. */
bool keyboard_more_follows(int within_ms);

bool keyboard_is_text(int key);

/* For a key of PRESS_MOUSE or above. */
struct mouse_event keyboard_mouse(int key);
