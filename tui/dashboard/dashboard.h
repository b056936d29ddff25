/* dashboard.h - the dashboard, on the terminal of standard input and output. Main thread only.
 * It may be called again and again. It restores the terminal on every exit, signals included, and
 * leaves no child or handler behind. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

#include <stdint.h>

struct dashboard_options {
    struct string_list remotes; /* commands that reach other machines, such as "ssh host" */

    /* The run whose terminal this is, or 0. Ctrl-] returns as q does, and that run does not count
     * this as another dashboard. */
    int64_t run;

    /* It opened by itself: it returns when the queue is empty, and ignores answer keys until the
     * keyboard has been quiet. */
    bool until_empty;

    int leave_fd;     /* it returns when this is readable; -1 for none */
    const char *hint; /* a line for newcomers, or NULL */
};

/* A signal that ends it is raised again once the terminal and the caller's handlers are back. */
int dashboard_run(const struct dashboard_options *options, struct error *error);
