/* system_layers.h - writes the two small layers that gatehouse adds for one run in a system.
 *
 * `top` lies above the system's layers. It has the mount points, so no symlink that a run or an
 * image left can divert a mount. `defaults` lies between those layers and the base. It has the
 * accounts and settings that package managers need, which a run may replace. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

int system_layers_write(const struct plan *plan, const char *home, struct error *error);
