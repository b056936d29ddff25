/* system_root.h - makes a system the root of a run. Init calls it before it builds the run's other
 * mounts, which then go where they go in any run. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

/* What the mount table gives as the source of each mount whose changes are the system's. */
#define SYSTEM_MOUNT_SOURCE "gatehouse-system"

/* sudo preloads this library (sudo_shim.c). It is in the run's own folder, which is read-only and
 * has a fixed path in a system. */
#define SUDO_LIBRARY "/dev/shm/.gatehouse/sudo.so"

int system_root_enter(const struct system_plan *system, struct error *error);
