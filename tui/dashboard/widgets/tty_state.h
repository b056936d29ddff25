/* tty_state.h - the terminal's modes and the process's signals, while the dashboard has them. */
#pragma once

#include "share/base/error.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

struct stage {
    void *screen;  /* curses' */
    int signal_fd; /* readable when stage_next_signal has something */
    sigset_t old_mask;
    struct sigaction old_actions[NSIG];
    long titled; /* the count in the title, or -1 */
};

int stage_open(struct stage *stage, struct error *error);
void stage_close(struct stage *stage);

/* Gives the terminal back for a while, and takes it again. */
void stage_leave(struct stage *stage);
void stage_return(struct stage *stage);

/* 0 if there is none. A change of size has been dealt with when SIGWINCH is returned. */
int stage_next_signal(struct stage *stage);

/* Puts the count in the title, and rings when it stops being 0. */
void stage_announce(struct stage *stage, size_t waiting, bool may_ring);

void stage_redraw(void);
