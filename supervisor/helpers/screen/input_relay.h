/* input_relay.h - passes a terminal's input to a pty, without its replies about the clipboard. For
 * the process that stream_filter.c starts.
 *
 * The real terminal goes on editing lines and echoing. The pty is in EXTPROC mode, so it does
 * neither, and reports each change of its modes, which is then made on the real one. Other programs
 * of a pipeline share that terminal, so no more is taken from it than the run is likely to want. */
#pragma once

#include "share/base/buffer.h"
#include "share/vt/clipboard_reply.h"

#include <poll.h>
#include <stdbool.h>
#include <termios.h>

struct input_relay {
    int terminal; /* does not block */
    int master;
    int slave;

    struct termios modes;   /* the pty's, as last seen */
    struct termios changed; /* the flags that have been changed on the terminal */
    struct termios before;  /* and what they were */
    bool read_failed;       /* as in the background, so the next try waits a little */
    struct clipboard_reply clipboard;
    struct buffer unsent;
};

/* Gives the pty the terminal's modes. Returns 0 or -errno. */
int input_relay_prepare(struct input_relay *relay);

/* Fills in what to poll the terminal for, and returns poll's timeout. The master is always polled.
 */
int input_relay_wait(struct input_relay *relay, struct pollfd *terminal);

/* After each poll. False once the terminal has gone. */
bool input_relay_step(struct input_relay *relay, const struct pollfd *terminal);

/* Undoes the run's changes to the terminal's modes. */
void input_relay_finish(struct input_relay *relay);
