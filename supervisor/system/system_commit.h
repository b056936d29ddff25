/* system_commit.h - turns the upper tree of a run that has ended into a layer of its system.
 *
 * The layer normally goes on top of the system. It becomes a snapshot instead in three cases: a
 * layer that was added meanwhile changes one of the same paths, a layer that the run built on has
 * been removed, or the machine went down during the run. Any thread but the loop's. */
#pragma once

#include "supervisor/system/layer_changes.h"
#include "supervisor/system/system_pending.h"
#include "supervisor/system/system_store.h"

/* Locks the system, reads its state again, and commits the layers of runs whose supervisor was
 * killed. Returns the descriptor that holds the lock. Lines for the person are added to notes.
 * launcher may be NULL. */
int system_lock(struct system *system, struct launcher *launcher, struct buffer *notes,
                struct error *error);

/* For a pending layer that this process holds. After a failure it is still pending. */
int system_commit(struct system *system, const struct pending_layer *pending,
                  struct launcher *launcher, struct buffer *notes, struct error *error);

/* Why a layer that was made over `beneath` cannot go on top of the system now, or NULL if it can.
 * The caller frees it. */
char *system_find_clash(const struct system *system, const struct layer_id *layer,
                        const struct layer_stack *beneath);

/* The file with a run's changes. The start time tells runs apart if the history has been deleted
 * and counts from 1 again. The caller frees the path. */
char *system_changes_path(const char *folder, int64_t run, int64_t started_ms);

/* The label, or failing that the first of LABEL-2, LABEL-3... that is free. The caller frees it. */
char *system_free_label(const struct system_state *state, const char *label);
