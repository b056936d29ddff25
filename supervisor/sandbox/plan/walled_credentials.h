/* walled_credentials.h - `mask` and --if-credential under --reads walled. No read is trapped there,
 * so each such file is examined at the start. */
#pragma once

#include "supervisor/known/known_versions.h"
#include "supervisor/sandbox/plan/plan.h"

struct walled_deps {
    const struct policy *policy;

    const struct notices *notices;
    const struct project *project;
    struct known_versions *known; /* NULL until it is needed */
};

/* Whether a guarded path may stay readable. If so only masked, the plan gets that copy. */
bool walled_credentials_show(struct walled_deps *deps, const char *path, struct plan *plan);
