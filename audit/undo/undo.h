/* undo.h - undoes a run's changes, from outside its supervisor: locks the journal, finds the
 * point, compares (compare.h), plans (step_plan.h, restore.h, git_plan.h), and only if nothing
 * conflicts takes a checkpoint and restores. Call from the thread that is using the audit
 * connection. */
#pragma once

#include "audit/undo/git_plan.h"
#include "audit/undo/journal_load.h"
#include "audit/undo/restore_point.h"

/* A line of `gatehouse undo` starts so if no path differs. The dashboard looks for it. */
#define NOTHING_TO_UNDO "Nothing to undo"

struct undo_options {
    const char *to;                  /* as restore_point_find takes it */
    int64_t step;                    /* or only this step, and later work stays */
    const struct string_list *paths; /* absolute; none for all */
    bool dry_run;

    /* With either, it goes on despite conflicts. */
    bool force;
    bool skip_conflicts;

    /* For a live run, which the caller has paused: has its supervisor take a checkpoint, and
     * returns the number or -errno. NULL once the run has ended. */
    int (*checkpoint)(const char *name, void *data, struct error *error);
    void *data;
};

struct undo {
    struct loaded_journal reading;
    struct restore_point point;
    struct comparison review;
    struct restore restore; /* what became of each difference */
    struct git_plan git;    /* and of each ref and index */
    bool refused;           /* because of conflicts: the outcomes are only a plan */
    int before;             /* the checkpoint that holds the state before this undo, or 0 */
};

#define AUTO_UNDO AUTO(undo_release)

/* A path that could not be restored is not an error here: its outcome says so. Release undo even
 * on failure. */
int undo_run(struct audit *audit, const struct audit_run *run, const struct undo_options *options,
             struct undo *undo, struct error *error);
void undo_release(struct undo *undo);

/* How many paths, refs and indexes have this outcome. */
size_t undo_count(const struct undo *undo, enum undo_outcome outcome);
