/* undo_system.h - the part of `undo` that concerns the run's system. Changes to a system can only
 * be undone all together. An undo of one step, to a point or of a path leaves the system alone, and
 * says so. */
#pragma once

#include "audit/undo/undo.h"
#include "tui/client/system_changes.h"

struct system_undo {
    struct run_layer layer;
    enum { SYSTEM_UNTOUCHED, SYSTEM_STAYS, SYSTEM_CONFLICT, SYSTEM_UNDO, SYSTEM_REDO } action;
    struct error reason; /* why the changes stay */
    bool has_files;      /* false if the journal has no part in this undo */
};

#define AUTO_SYSTEM_UNDO AUTO(system_undo_release)

/* Fills a zeroed plan. It fails on a conflict, unless the options say to go on. */
int system_undo_plan(struct audit *audit, const struct audit_run *run,
                     const struct undo_options *options, struct system_undo *plan,
                     struct error *error);
bool system_undo_has_work(const struct system_undo *plan);

/* Call this when undo_run has failed. Returns 0 if the run has no journal but its system can still
 * be undone; otherwise returns the failure. */
int system_undo_without_journal(const struct system_undo *plan, const struct undo_options *options,
                                int failure, struct error *error);

/* Applies the plan, unless this is a dry run, and prints what happened to the system. */
int system_undo_apply(struct system_undo *plan, struct audit *audit,
                      const struct undo_options *options, bool json, struct error *error);

/* Prints how to take the undo back, and returns true, unless the journal's checkpoint does that. */
bool system_undo_print_way_back(const struct system_undo *plan, const struct undo *undo);
void system_undo_release(struct system_undo *plan);
