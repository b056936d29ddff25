/* mounts.h - builds the run's view of the files. Init calls it, in the new namespaces. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

/* In the plan's folder, for Landlock to name: not every machine has /dev/mqueue. */
#define MOUNTS_QUEUES "queues"

/* The first steps, at which a host that forbids namespaces fails. */
int mounts_begin(struct error *error);
int mounts_build(const struct plan *plan, struct error *error);

/* Makes the plan's folder with its files. Flat isolation needs nothing else. */
int mounts_fill_folder(const struct plan *plan, struct error *error);

/* Opens a place to mount on, and makes what is missing of it. The way may lie where an earlier run
 * could have left a symlink, which gives -ELOOP. */
int mounts_open_point(const char *path, bool directory);
