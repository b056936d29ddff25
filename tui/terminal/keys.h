/* keys.h - picks gatehouse's own keys out of what a terminal sends, in each encoding that a program
 * can ask for, and notes when a person is typing. A zeroed struct is ready. */
#pragma once

#include "share/vt/escape_tokens.h"

enum hotkey { HOTKEY_NONE, HOTKEY_DASHBOARD, HOTKEY_DETACH };

struct keys {
    struct escape_scanner scanner;
    bool pasting;
    bool mid_line; /* something has been typed since the last Enter */

    /* The results, which the caller clears. What is typed after a hotkey is dropped. */
    struct buffer input;
    enum hotkey hotkey;
    bool typed;   /* by a person, unlike reports and answers to queries */
    bool pressed; /* a key or a mouse button, in a form that no reply to a query has */
};

void keys_feed(struct keys *keys, const char *bytes, size_t size);

/* An incomplete sequence is held back, since it may be a lone Esc key. After a timeout, keys_flush
 * passes it on as it is. */
bool keys_are_held(const struct keys *keys);
void keys_flush(struct keys *keys);

void keys_release(struct keys *keys);
