/* clipboard_reply.h - empties a terminal's replies to OSC 52 and kitty's OSC 5522 on their way to a
 * run. Such queries are removed from the run's own output, but another program may still print one
 * that the run wrote to a file. It holds nothing back, so keys are not delayed. A zeroed struct is
 * ready. */
#pragma once

#include <stddef.h>

struct clipboard_reply {
    enum { REPLY_NONE, REPLY_ESCAPE, REPLY_NUMBER, REPLY_CONTENT } state;
    unsigned number;
};

/* Filters the bytes in place, and returns how many are left. */
size_t clipboard_reply_remove(struct clipboard_reply *reply, char *bytes, size_t size);
