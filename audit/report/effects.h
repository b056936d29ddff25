/* effects.h - reads a run's history and journal as a timeline: its steps in order, each with its
 * effects. `timeline`, `blame`, `report` and the dashboard all show what this gives. It may read
 * many rows and files, so do not call it on an event loop. Call from the thread that is using the
 * audit connection.
 *
 * Without the journal, which expires, it lacks only the counts of lines. */
#pragma once

#include "audit/query/steps.h"
#include "audit/report/step_effects.h"
#include "audit/undo/patch.h"

struct effects_options {
    /* Only these steps, both included, and nothing that belongs to no step. 0 and 0 for all. */
    int64_t first_step;
    int64_t last_step;

    /* Only the reads and changes of this absolute path and what lies below it, with none folded. */
    const char *path;

    bool no_reads;    /* leaves routine reads out, which are most of a history */
    int64_t since_ms; /* only the events of a period; 0: unbounded */
    int64_t until_ms;
};

struct effects;

#define AUTO_EFFECTS AUTO(effects_close)

/* Reads what there is so far. audit and run must outlive it. Close it even on failure. */
int effects_open(struct audit *audit, const struct audit_run *run, struct effects_options options,
                 struct effects **effects, struct error *error);
void effects_close(struct effects **pointer);

/* Reads what a live run has added since, at a cost proportional to that. All pointers that were
 * given out before are then invalid. */
int effects_update(struct effects *effects, struct error *error);

/* The timeline's entries: each step, and between them the effects that no step accounts for, which
 * have step number 0. An update only appends entries, and may add effects to any. The first call
 * for an entry counts its lines, so ask only for those that are shown. */
size_t effects_count(const struct effects *effects);
const struct step_effects *effects_at(struct effects *effects, size_t index);

/* The index of a step's entry, or SIZE_MAX. */
size_t effects_find(const struct effects *effects, int64_t step);

/* The first entry that the last update added or changed; effects_count if there is none. */
size_t effects_first_updated(const struct effects *effects);

/* The rest of step 0, which is routine: the agent's reads, its own state, and its model's host. */
const struct step_effects *effects_housekeeping(struct effects *effects);

/* Adds the patch of one of a step's changes; nothing if the journal does not have it. */
int effects_patch(struct effects *effects, int64_t step, const struct effect *change,
                  struct patch *patch, struct error *error);

const struct audit_prompts *effects_prompts(const struct effects *effects);

/* NULL if there is none with that number. */
const struct audit_prompt *effects_prompt(const struct effects *effects, int64_t number);
