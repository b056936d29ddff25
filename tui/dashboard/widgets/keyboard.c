#include "tui/dashboard/widgets/keyboard.h"

#include "share/base/memory.h"

#include <curses.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    ESCAPE_MS = 25,
    PASTE_TAIL_MS = 50,
    OPEN_PASTE_MS = 2000,
    MAX_TYPED_AT_ONCE = 3,
    CODE_PASTE_START = KEY_MAX + 1000,
    CODE_PASTE_END,
    CODE_MOUSE_DECIMAL,
    CODE_MOUSE_BYTES,
};

enum { PLACE_BITS = 12, MAX_PLACE = (1 << PLACE_BITS) - 1 };
enum { BUTTON_LEFT = 0, BUTTON_WHEEL_UP = 64, BUTTON_WHEEL_DOWN = 65, BYTE_OFFSET = 32 };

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
    bind_sequence("\033[<", CODE_MOUSE_DECIMAL);
    /* A terminal without the decimal form sends the place as bytes, which may read as any key. */
    bind_sequence("\033[M", CODE_MOUSE_BYTES);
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

struct mouse_event keyboard_mouse(int key)
{
    return (struct mouse_event){ (enum mouse_action)((key - PRESS_MOUSE) >> 2 * PLACE_BITS),
                                 key >> PLACE_BITS & MAX_PLACE, key & MAX_PLACE };
}

/* Returns 0 for what the dashboard has no use for, such as another button. */
static int mouse_key(const int *values)
{
    int action = values[0] == BUTTON_LEFT         ? MOUSE_CLICK
                 : values[0] == BUTTON_WHEEL_UP   ? MOUSE_WHEEL_UP
                 : values[0] == BUTTON_WHEEL_DOWN ? MOUSE_WHEEL_DOWN
                                                  : -1;
    if (action < 0 || values[1] < 1 || values[2] < 1)
        return 0;
    return PRESS_MOUSE | action << 2 * PLACE_BITS | (values[2] - 1) << PLACE_BITS | (values[1] - 1);
}

/* Takes the next byte of a report. Returns its key once it is whole, and otherwise 0. */
static int continue_report(struct mouse_report *report, int byte)
{
    int *value = &report->values[report->count];
    if (report->form == MOUSE_BYTES) {
        *value = MIN(byte - BYTE_OFFSET, MAX_PLACE);
        if (++report->count < COUNT_OF(report->values))
            return 0;
    } else if (byte >= '0' && byte <= '9') {
        *value = MIN(*value * 10 + byte - '0', MAX_PLACE);
        return 0;
    } else if (byte == ';' && report->count + 1 < COUNT_OF(report->values)) {
        report->count++;
        return 0;
    }
    int key = report->form == MOUSE_BYTES || byte == 'M' ? mouse_key(report->values) : 0;
    *report = (struct mouse_report){ 0 };
    return key;
}

/* Returns -1 if nothing more has arrived, and 0 for what is no key. */
static int next_key(struct keyboard *keyboard)
{
    if (keyboard->mouse.form) {
        int byte = getch();
        return byte == ERR ? -1 : continue_report(&keyboard->mouse, byte);
    }
    wint_t code;
    int kind = get_wch(&code);
    if (kind == ERR)
        return -1;
    if (kind != OK && (code == CODE_MOUSE_DECIMAL || code == CODE_MOUSE_BYTES)) {
        keyboard->mouse.form = code == CODE_MOUSE_BYTES ? MOUSE_BYTES : MOUSE_DECIMAL;
        return 0;
    }
    if (kind == OK)
        return code == '\n' ? PRESS_ENTER : code == '\b' ? PRESS_BACKSPACE : (int)code;
    for (size_t i = 0; i < COUNT_OF(special_keys); i++)
        if (special_keys[i].code == (int)code)
            return special_keys[i].key;
    return PRESS_UNKNOWN;
}

/* Discards an escape sequence that curses does not know, such as a terminal's reply to a query. Its
 * last byte could otherwise act as an answer key. */
static void skip_sequence(struct keyboard *keyboard, int introducer)
{
    bool string = introducer == ']' || introducer == 'P' || introducer == '_';
    for (int key; (key = next_key(keyboard)) >= 0;)
        if (string ? key == '\a' || key == '\\' : key >= '@')
            return;
}

void keyboard_read(struct keyboard *keyboard, int64_t now_ms, struct key_burst *burst)
{
    burst->count = 0;
    for (int key; burst->count < COUNT_OF(burst->keys) && (key = next_key(keyboard)) >= 0;) {
        bool escaped = burst->count && burst->keys[burst->count - 1] == PRESS_ESCAPE;
        if (escaped && (key == '[' || key == 'O' || key == ']' || key == 'P' || key == '_')) {
            skip_sequence(keyboard, key);
            burst->keys[burst->count - 1] = PRESS_UNKNOWN;
        } else if (key) {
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
