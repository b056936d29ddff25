/* viewer.h - shows a run in this terminal: passes bytes both ways, tells of requests that wait, and
 * lends the terminal to the dashboard. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct viewer_session {
    int64_t run;
    int socket; /* carries frames; the caller closes it */

    /* This process started the run, so it forwards signals to the command, and the run ends with
     * it. Any other viewer detaches on a signal or a hang-up. */
    bool owner;

    /* It shows a command of `exec`, which ends with it. */
    bool joined;

    /* A dashboard has lent the terminal, so Ctrl-] goes back there by detaching. */
    bool borrowed;

    bool ended; /* set if the run is over, rather than left behind */
};

/* Returns the status to exit with: the command's, or 0 on detaching. */
int viewer_run(struct viewer_session *session, struct error *error);
