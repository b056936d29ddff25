#include "tui/terminal/keys.h"

#include "share/base/text.h"

#include <string.h>

enum {
    CONTROL_BRACKET = 0x1d,
    CONTROL_CARET = 0x1e,
    PASTE_START = 200,
    PASTE_END = 201,
    OTHER_KEY = 27,
    SHIFT = 1,
    CONTROL = 4,
    LOCKS = 64 | 128,
    RELEASE = 3,
};

struct stroke {
    int code;
    int modifiers;
    bool released;
};

/* kitty: CSI code:alternates ; modifiers:event u. xterm: CSI 27 ; modifiers ; code ~. */
static struct stroke read_stroke(const struct token *token)
{
    if (token_is_csi(token, 0, 0, '~') && token->values[0] == OTHER_KEY)
        return (struct stroke){ token_value(token, 2, 0), token_value(token, 1, 1) - 1, false };
    if (!token_is_csi(token, 0, 0, 'u'))
        return (struct stroke){ 0 };
    int at = 1;
    while (at < token->count && token->attached[at])
        at++;
    bool has_event = at + 1 < token->count && token->attached[at + 1];
    return (struct stroke){ token->values[0], (token_value(token, at, 1) - 1) & ~LOCKS,
                            has_event && token->values[at + 1] == RELEASE };
}

static enum hotkey hotkey_of(struct stroke stroke)
{
    if (stroke.code == ']' && stroke.modifiers == CONTROL)
        return HOTKEY_DASHBOARD;
    if ((stroke.code == '^' || stroke.code == '6') && (stroke.modifiers & ~SHIFT) == CONTROL)
        return HOTKEY_DETACH;
    return HOTKEY_NONE;
}

static void take_text(struct keys *keys, const struct token *token)
{
    size_t size = 0;
    for (; size < token->size && !keys->hotkey; size++) {
        unsigned char byte = token->bytes[size];
        if (keys->pasting || byte >= ' ')
            keys->mid_line = true;
        else if (byte == CONTROL_BRACKET || byte == CONTROL_CARET)
            keys->hotkey = byte == CONTROL_BRACKET ? HOTKEY_DASHBOARD : HOTKEY_DETACH;
        else if (byte == '\r' || byte == '\n')
            keys->mid_line = false;
    }
    buffer_add(&keys->input, token->bytes, size - (keys->hotkey != HOTKEY_NONE));
    keys->typed = true;
}

/* Whether the terminal sent this by itself: a reply to a query, or a mouse or focus event. */
static bool is_report(const struct token *token)
{
    return token->type == TOKEN_STRING ||
           (token->type == TOKEN_CSI && (token->leader || !strchr("ABCDFHPQSZu~", token->final)));
}

/* A run can have the terminal reply with 8-bit controls, alone or as UTF-8, which look like text.
 */
static bool has_8_bit_control(const struct token *token)
{
    for (size_t at = 0; at < token->size;) {
        uint32_t character;
        size_t size = text_decode(token->bytes + at, token->size - at, &character);
        if (!size || (character >= 0x80 && character < 0xa0))
            return true;
        at += size;
    }
    return false;
}

/* Programs that select with the mouse copy when its button is released. */
static bool is_press(const struct token *token)
{
    if (token->type == TOKEN_CSI)
        return token_is_csi(token, '<', 0, 'm') ||
               (!is_report(token) && !read_stroke(token).released);
    if (token->type == TOKEN_ESCAPE)
        return !token->intermediate && token->final != '\\';
    return token->type == TOKEN_TEXT && !has_8_bit_control(token);
}

static void take_token(const struct token *token, void *data)
{
    struct keys *keys = data;
    keys->pressed |= is_press(token);
    if (is_report(token)) {
        buffer_add(&keys->input, token->bytes, token->size);
        return;
    }
    if (keys->hotkey)
        return;
    if (token->type == TOKEN_TEXT) {
        take_text(keys, token);
        return;
    }
    if (token_is_csi(token, 0, 0, '~') &&
        (token->values[0] == PASTE_START || token->values[0] == PASTE_END))
        keys->pasting = token->values[0] == PASTE_START;
    struct stroke stroke = read_stroke(token);
    enum hotkey hotkey = keys->pasting ? HOTKEY_NONE : hotkey_of(stroke);
    if (!hotkey)
        buffer_add(&keys->input, token->bytes, token->size);
    if (stroke.released)
        return;
    if (stroke.code && !hotkey)
        keys->mid_line = stroke.code != '\r' || stroke.modifiers;
    keys->hotkey = hotkey;
    keys->typed = true;
}

void keys_feed(struct keys *keys, const char *bytes, size_t size)
{
    escape_scanner_feed(&keys->scanner, bytes, size, take_token, keys);
}

bool keys_are_held(const struct keys *keys)
{
    return keys->scanner.held.length > 0;
}

void keys_flush(struct keys *keys)
{
    escape_scanner_flush(&keys->scanner, take_token, keys);
}

void keys_release(struct keys *keys)
{
    escape_scanner_release(&keys->scanner);
    buffer_release(&keys->input);
}
