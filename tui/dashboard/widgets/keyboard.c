#include "tui/dashboard/widgets/keyboard.h"

#include "share/base/memory.h"

#include <curses.h>
#include <poll.h>
#include <unistd.h>

enum {
    ESCAPE_MS = 25,
    PASTE_TAIL_MS = 50,
    OPEN_PASTE_MS = 2000,
    MAX_TYPED_AT_ONCE = 3,
    CODE_PASTE_START = KEY_MAX + 1000,
    CODE_PASTE_END,
};

static const struct {
    int code, key;
} special_keys[] = {
    { KEY_UP, PRESS_UP },
    { KEY_DOWN, PRESS_DOWN },
    { KEY_LEFT, PRESS_LEFT },
    { KEY_RIGHT, PRESS_RIGHT },
    { KEY_PPAGE, PRESS_PAGE_UP },
    { KEY_NPAGE, PRESS_PAGE_DOWN },
    { KEY_HOME, PRESS_HOME },
    { KEY_END, PRESS_END },
    { KEY_DC, PRESS_DELETE },
    { KEY_BTAB, PRESS_BACK_TAB },
    { KEY_BACKSPACE, PRESS_BACKSPACE },
    { KEY_ENTER, PRESS_ENTER },
    { CODE_PASTE_START, PRESS_PASTE_START },
    { CODE_PASTE_END, PRESS_PASTE_END },
};

static void bind_sequence(const char *sequence, int code)
{
    define_key(sequence, 0);
    define_key(sequence, code);
}

void keyboard_set_up(void)
{
    raw();
    noecho();
    nonl();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    typeahead(-1);
    set_escdelay(ESCAPE_MS);
    bind_sequence("\033[200~", CODE_PASTE_START);
    bind_sequence("\033[201~", CODE_PASTE_END);
    /* Some terminals send these although terminfo lists the application-mode sequences. */
    bind_sequence("\033[A", KEY_UP);
    bind_sequence("\033[B", KEY_DOWN);
    bind_sequence("\033[C", KEY_RIGHT);
    bind_sequence("\033[D", KEY_LEFT);
}

bool keyboard_is_text(int key)
{
    return key >= ' ' && key != PRESS_BACKSPACE && key < PRESS_UP;
}

static int next_key(void)
{
    wint_t code;
    int kind = get_wch(&code);
    if (kind == ERR)
        return -1;
    if (kind == OK)
        return code == '\n' ? PRESS_ENTER : code == '\b' ? PRESS_BACKSPACE : (int)code;
    for (size_t i = 0; i < COUNT_OF(special_keys); i++)
        if (special_keys[i].code == (int)code)
            return special_keys[i].key;
    return PRESS_UNKNOWN;
}

/* Discards an escape sequence that curses does not know, such as a terminal's reply to a query. Its
 * last byte could otherwise act as an answer key. */
static void skip_sequence(int introducer)
{
    bool string = introducer == ']' || introducer == 'P' || introducer == '_';
    for (int key; (key = next_key()) >= 0;)
        if (string ? key == '\a' || key == '\\' : key >= '@')
            return;
}

void keyboard_read(struct keyboard *keyboard, int64_t now_ms, struct key_burst *burst)
{
    burst->count = 0;
    for (int key; burst->count < COUNT_OF(burst->keys) && (key = next_key()) >= 0;) {
        bool escaped = burst->count && burst->keys[burst->count - 1] == PRESS_ESCAPE;
        if (escaped && (key == '[' || key == 'O' || key == ']' || key == 'P' || key == '_')) {
            skip_sequence(key);
            burst->keys[burst->count - 1] = PRESS_UNKNOWN;
        } else {
            burst->keys[burst->count++] = key;
        }
    }
    keyboard_detect_paste(keyboard, now_ms, burst);
}

/* Detects a paste on a terminal without bracketed paste. A slow link can also deliver keys
 * together, so a few letters, a held key, and any number of j, k and Space count as typed. */
static bool looks_pasted(const struct key_burst *burst)
{
    size_t letters = 0;
    bool varied = false;
    for (size_t i = 0; i < burst->count; i++) {
        int key = burst->keys[i];
        letters += keyboard_is_text(key) && key != 'j' && key != 'k' && key != ' ';
        varied |= key != burst->keys[0];
    }
    return varied && letters > MAX_TYPED_AT_ONCE;
}

void keyboard_detect_paste(struct keyboard *keyboard, int64_t now_ms, struct key_burst *burst)
{
    int64_t since_ms = now_ms - keyboard->pasted_ms;
    if (since_ms > OPEN_PASTE_MS)
        keyboard->in_brackets = false;
    burst->bracketed = keyboard->in_brackets;
    for (size_t i = 0; i < burst->count; i++) {
        if (burst->keys[i] != PRESS_PASTE_START && burst->keys[i] != PRESS_PASTE_END)
            continue;
        keyboard->in_brackets = burst->keys[i] == PRESS_PASTE_START;
        burst->bracketed = true;
    }
    /* Keys right after a closing bracket count as pasted too, since the text itself may contain
     * that sequence. */
    burst->pasted = burst->bracketed || since_ms < PASTE_TAIL_MS || looks_pasted(burst);
    if (burst->pasted && burst->count)
        keyboard->pasted_ms = now_ms;
}

bool keyboard_more_follows(int within_ms)
{
    struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
    return poll(&input, 1, within_ms) > 0;
}
