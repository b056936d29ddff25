/* host_mounts.h - mounts what plan/host_programs.h has planned. Init calls it, and since init exits
 * on a failure and closes everything after success, no descriptor is closed here. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

struct host_mount {
    const char *target;
    int tree;
};

/* Before the system becomes the root. The caller frees *mounts. */
int host_mounts_take(const struct plan *plan, struct host_mount **mounts, struct error *error);

/* Once the plan's folder is there. */
int host_mounts_attach(const struct plan *plan, struct host_mount *mounts, struct error *error);
