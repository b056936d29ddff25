/* system_layers.h - plans the two small layers that gatehouse adds for one run in a system. Init
 * writes them to a tmpfs, since each folder on a disk would add to the time of the start and end.
 *
 * `top` lies above the system's layers. It has the mount points, so no symlink that a run or an
 * image left can divert a mount. `defaults` lies between those layers and the base. It has the
 * accounts and settings that package managers need, which a run may replace. */
#pragma once

#include "supervisor/sandbox/plan/plan.h"

void system_layers_plan(struct plan *plan, const char *home);
