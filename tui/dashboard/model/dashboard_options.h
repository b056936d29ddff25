/* dashboard_options.h - how the caller of dashboard_run wants the dashboard to behave. */
#pragma once

#include "share/base/string_list.h"

#include <stdbool.h>
#include <stdint.h>

struct dashboard_options {
    struct string_list remotes; /* commands that reach other machines, such as "ssh host" */

    /* The run whose terminal the dashboard borrows, or 0. Ctrl-] then returns as q does, and that
     * run is not told that a dashboard is watching it. */
    int64_t run;

    /* The viewer opened it unasked. It returns when the queue is empty, and ignores keys until the
     * keyboard has been quiet. */
    bool until_empty;

    int leave_fd;     /* it returns when this is readable; -1 for none */
    const char *hint; /* a line for newcomers, or NULL */
};
