/* exit_status.h - gatehouse's own exit statuses, as env(1) and the shells use them. */
#pragma once

enum {
    EXIT_USAGE = 2,
    EXIT_RUN_FAILURE = 125, /* gatehouse itself failed, where the status is normally a command's */
    EXIT_REFUSED = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128, /* plus the signal's number */
};
