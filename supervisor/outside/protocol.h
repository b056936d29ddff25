/* protocol.h - how `gatehouse outside`, within a run, asks its supervisor:
 * prctl(OUTSIDE_PRCTL, &call). The call is trapped, so it needs no socket, names its caller, and
 * can ask for nothing else. It returns 0 once the command has been handed over. */
#pragma once

#include <stdint.h>

enum { OUTSIDE_PRCTL = 0x47415445, OUTSIDE_VERSION = 1, OUTSIDE_MAX_ARGV = 16384 };

/* The write ends of pipes. The last carries the exit status as one byte, and the command is ended
 * when nobody reads that pipe any more. */
enum { OUTSIDE_OUTPUT, OUTSIDE_ERRORS, OUTSIDE_STATUS, OUTSIDE_PIPES };

struct outside_call {
    uint32_t version;
    int32_t pipes[OUTSIDE_PIPES];
    uint64_t argv; /* the address of the arguments, each ending with a NUL */
    uint64_t argv_size;
};

/* prctl(OUTSIDE_PRCTL, url, OUTSIDE_OPEN_URL) asks for a page to be opened in the user's browser.
 */
enum { OUTSIDE_OPEN_URL = 1, OUTSIDE_MAX_URL = 8192 };

/* Started by one of these names, gatehouse makes that call. The system's xdg-open passes over a
 * $BROWSER of its own name, hence the second. */
#define OPENER_ON_PATH "xdg-open"
#define OPENER_AS_BROWSER "gatehouse-open"
#define OPENER_SUBCOMMAND "open-url"

/* prctl(OUTSIDE_PRCTL, 0, OUTSIDE_BECOME_ROOT) gives a process in a system root's pretended ids.
 * Started by this name, gatehouse makes that call. */
enum { OUTSIDE_BECOME_ROOT = 2 };
#define SUDO_ON_PATH "sudo"

/* The library that sudo preloads calls prctl(OUTSIDE_PRCTL, mount_id, OUTSIDE_ROOT_OWNS). The
 * result is 1 if the caller is told that it is root and the mount is the system's, or else 0. */
enum { OUTSIDE_ROOT_OWNS = 3 };
