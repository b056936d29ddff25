/* screen_helper.h - the helper that reads a run's pty. It keeps the screen, and passes bytes to and
 * from the viewers that are attached. terminal/terminal.h is the supervisor's side. */
#pragma once

#include "supervisor/core/helper.h"

#include <sys/ioctl.h>

enum screen_message {
    /* To the helper. */
    SCREEN_OPEN,        /* struct screen_setup; with the pty's master */
    SCREEN_VIEWER,      /* struct viewer_role; with the viewer's socket */
    SCREEN_STOPPED,     /* the command has stopped by itself */
    SCREEN_FINISH,      /* the bytes of FRAME_END; the helper then exits */
    SCREEN_DESCRIBE,    /* the id is the version that the asker has, or 0 */
    SCREEN_PATHS_READY, /* one for each SCREEN_PATHS */
    SCREEN_OUTPUT_FILE, /* where the transcript goes from now on; with no descriptor, nowhere */

    /* To the supervisor. */
    SCREEN_SIGNAL,       /* the id is a signal for the command */
    SCREEN_OWNER_GONE,   /* the viewer that started the run has gone without detaching */
    SCREEN_DESCRIPTION,  /* the fields of a `screen` reply, as JSON; one for each SCREEN_DESCRIBE */
    SCREEN_PATHS,        /* typed text with paths in /tmp; the run gets it after the reply */
    SCREEN_WANTS_FILE,   /* the run has been detached, or the transcript's file is full */
    SCREEN_WRITE_FAILED, /* the id is the errno; no more of the transcript is written */
};

struct screen_setup {
    struct winsize size;
    uint64_t first_version; /* above those of any earlier helper */
    bool detached;          /* a SCREEN_OUTPUT_FILE follows */
};

struct viewer_role {
    bool owner; /* it started the run, and has not detached */
    bool first; /* its terminal is the one that the run began with, and shows from the start */
};

extern const struct helper_spec screen_helper;
