/* system_history.h - snapshots, restores, and undoing one run. Each operation only changes which
 * layers the state lists, so its time does not depend on the system's size. Each prints a notice if
 * it first has to add the changes of a run whose supervisor was killed. */
#pragma once

#include "supervisor/system/layer_changes.h"
#include "supervisor/system/system_store.h"

/* Reads the state again, with the changes of runs that were cut off. *runs is set as by
 * system_pending_live_runs. */
int system_refresh(struct system *system, char **runs, struct error *error);

/* -EEXIST if the label is taken. */
int system_snapshot(struct system *system, const char *label, struct error *error);

/* *before is the snapshot that has the system as it was, which is made if there is none; NULL if
 * nothing has changed. The caller frees it. */
int system_restore(struct system *system, const char *label, char **before, struct error *error);

int system_remove_snapshot(struct system *system, const char *label, struct error *error);

/* Whether two stacks differ only in caches and logs. */
bool layer_stacks_match(const struct layer_stack *a, const struct layer_stack *b);

enum change_place {
    CHANGES_LIVE, /* the run has not ended */
    CHANGES_IN_SYSTEM,
    CHANGES_IN_SNAPSHOT, /* only there: they clashed, or were undone, or a restore left them out */
    CHANGES_GONE,
};

/* What one run did to its system. */
struct run_layer {
    struct system system;
    int64_t run;
    struct layer_changes changes;
    bool is_described; /* false if a full disk had no room for the changes' description */
    bool only_caches;
    enum change_place place;
    char *snapshot; /* with CHANGES_IN_SNAPSHOT */
};

#define AUTO_RUN_LAYER AUTO(run_layer_release)

/* Fills a zeroed layer and returns 1; 0 if the run changed no system that still exists. project is
 * the run's. */
int run_layer_find(int64_t run, int64_t started_ms, const char *project, struct run_layer *layer,
                   struct error *error);

/* Removes the run's changes from the system, and saves the former state as the snapshot
 * system_undo_label. Later runs' changes stay, except for caches and logs. Returns -EBUSY, with the
 * reason, if a later run changed one of the same paths. */
int run_layer_undo(struct run_layer *layer, bool dry_run, struct error *error);

/* The first says whether run_layer_undo has removed the changes. The second puts them back. */
bool run_layer_is_undone(const struct run_layer *layer);
int run_layer_redo(struct run_layer *layer, bool dry_run, struct error *error);
void run_layer_release(struct run_layer *layer);
