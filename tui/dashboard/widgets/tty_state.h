/* tty_state.h - the terminal's modes and the process's signals, while the dashboard has them. */
#pragma once

#include "share/base/error.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

struct tty_state {
    void *screen;  /* curses' */
    int signal_fd; /* readable when tty_state_next_signal has something */
    sigset_t old_mask;
    struct sigaction old_actions[NSIG];
    long title_count; /* the count in the title, or -1 */
};

int tty_state_open(struct tty_state *tty, struct error *error);
void tty_state_close(struct tty_state *tty);

/* Gives the terminal back for a while, and takes it again. */
void tty_state_leave(struct tty_state *tty);
void tty_state_return(struct tty_state *tty);

/* 0 if there is none. A change of size has been dealt with when SIGWINCH is returned. */
int tty_state_next_signal(struct tty_state *tty);

/* Puts the count in the title, and rings when it stops being 0. */
void tty_state_announce(struct tty_state *tty, size_t waiting, bool may_ring);

void tty_state_redraw(void);
