/* checks.h - the checks of `gatehouse doctor`: each kernel feature that a run needs, the user's
 * folders and rules, and then real trial runs. Each result is printed with a way to fix it. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>

struct check_results {
    bool json;   /* the caller sets this */
    bool failed; /* a run cannot start */
};

/* Afterwards HOME and the XDG variables name a temporary folder that has been removed. */
int checks_run(struct check_results *results, struct error *error);
