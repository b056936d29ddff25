/* console.h - the user's terminal, on standard input and output, while it shows a run: raw mode,
 * output, and the count of waiting requests in its title. Zero the struct to start. */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>
#include <sys/ioctl.h>
#include <termios.h>

struct console {
    struct termios modes; /* as found */
    bool raw;
    bool gone;
    bool mid_sequence; /* the run's output paused inside an escape sequence, so insert nothing */

    size_t announced;    /* the count in the title */
    bool retitled;       /* the run has replaced that title */
    struct buffer title; /* with this sequence */
};

bool console_is_foreground(void);
struct winsize console_size(void);

/* Makes it raw, unless this is a background job. What has been typed ahead is kept. */
void console_take(struct console *console);
void console_give_back(struct console *console);

void console_write(struct console *console, const char *bytes, size_t size);

/* Keeps the count in the title, and rings when it leaves 0. At 0 the title is the run's again. */
void console_announce(struct console *console, size_t waiting, bool ring);
void console_note_title(struct console *console, const char *sequence, size_t size);
