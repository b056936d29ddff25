#include "share/vt/clipboard_reply.h"

#include <stdbool.h>

enum { ESCAPE = 0x1b, DELETE = 0x7f, C1_OSC = 0x9d };
enum { OSC_CLIPBOARD = 52, OSC_KITTY_CLIPBOARD = 5522 };

/* The content is printable and has no space, so a false match swallows one word at most. */
static bool is_content(struct clipboard_reply *reply, unsigned char byte)
{
    if (reply->state == REPLY_CONTENT && byte > ' ' && byte < DELETE)
        return true;
    bool in_number = reply->state == REPLY_NUMBER;
    bool is_clipboard = reply->number == OSC_CLIPBOARD || reply->number == OSC_KITTY_CLIPBOARD;
    if (byte == C1_OSC || (reply->state == REPLY_ESCAPE && byte == ']'))
        *reply = (struct clipboard_reply){ .state = REPLY_NUMBER };
    else if (in_number && byte >= '0' && byte <= '9' && reply->number < OSC_KITTY_CLIPBOARD)
        reply->number = reply->number * 10 + (byte - '0');
    else if (in_number && byte == ';' && is_clipboard)
        reply->state = REPLY_CONTENT;
    else
        reply->state = byte == ESCAPE ? REPLY_ESCAPE : REPLY_NONE;
    return false;
}

size_t clipboard_reply_remove(struct clipboard_reply *reply, char *bytes, size_t size)
{
    size_t left = 0;
    for (size_t i = 0; i < size; i++)
        if (!is_content(reply, (unsigned char)bytes[i]))
            bytes[left++] = bytes[i];
    return left;
}
