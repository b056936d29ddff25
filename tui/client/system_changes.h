/* system_changes.h - a run's changes to its system in words, for `diff`, `timeline`, `undo` and the
 * dashboard. All text is escaped, and comes as whole lines. */
#pragma once

#include "audit/store/audit_run.h"
#include "supervisor/system/system_history.h"

/* As run_layer_find. */
int system_changes_find(const struct audit_run *run, struct run_layer *layer, struct error *error);

/* "System dev: installed jq 1.6; 41 paths added.", and a line on where the changes are now unless
 * they are in the system. */
void system_changes_add_brief(const struct run_layer *layer, struct buffer *out);

struct system_changes_options {
    const struct string_list *paths; /* only the changed paths within these; may be NULL or empty */
    bool all;                        /* every path */
    bool json;
};

/* Each package, and the paths if they are few or asked for, else their counts by folder. Adds
 * nothing if paths are named and none of them has changed. */
void system_changes_add_full(const struct run_layer *layer, struct system_changes_options options,
                             struct buffer *out);
