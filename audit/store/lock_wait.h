/* lock_wait.h - waits for another process to release the history. SIGSTOP, a debugger or another
 * program can keep it locked for any time, so every wait ends, and one that lasts names the
 * holder. Internal to audit/. Call from the thread that is using the connection. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct lock_wait {
    int64_t limit_ms; /* set: give up after this long, and print nothing */
    bool gave_up;     /* in the last wait */

    int64_t waited_us;
    int64_t next_look_us;
    bool announced;
};

/* Call after each failed attempt, counted from 0. Sleeps a moment and returns true, or gives up.
 * `path` is the database's. */
bool lock_wait_again(struct lock_wait *wait, const char *path, int attempt);

/* Says which process has the lock, and how to release it. */
void lock_wait_describe(const char *path, struct error *error);
