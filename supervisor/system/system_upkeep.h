/* system_upkeep.h - keeps a system quick to mount and small. None of it changes what a run sees, so
 * a step that fails is left for the next time. The slow parts hold no lock. Any thread. */
#pragma once

#include "supervisor/system/system_store.h"

/* A stack that is deeper than this is squashed. */
enum { MAX_STACK_DEPTH = 10 };

/* Merges the layers of caches on top into one, and squashes a deep stack. */
void system_flatten(struct system *system);

/* Deletes the layers that neither the system, a snapshot nor a live run has. */
void system_collect(const struct system *system);

/* Forgets the runs that are no longer in the history, in every system. Their layers are merged,
 * which frees the files that later runs replaced. */
void system_prune(bool (*is_in_history)(int64_t run, int64_t started_ms, void *data), void *data);

/* The snapshot that `undo` leaves. The caller frees it. */
#define UNDO_LABEL_PREFIX "before-undo-"
char *system_undo_label(int64_t run);
