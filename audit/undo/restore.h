/* restore.h - plans which of a comparison's differences to undo, and then changes the files. One
 * thread at a time. */
#pragma once

#include "audit/undo/compare.h"
#include "audit/undo/recorder.h"

enum undo_outcome {
    OUTCOME_SKIPPED, /* not asked for */
    OUTCOME_RESTORED,
    OUTCOME_HELD, /* a git object that somebody else's work may need */
    OUTCOME_KEPT, /* somebody else has changed it */
    OUTCOME_LOST, /* the journal does not have what it was */
    OUTCOME_FAILED,
};

/* One result for each of the comparison's differences, in the same order. */
struct restore {
    struct comparison *comparison;
    struct step {
        enum undo_outcome outcome;
        char *reason; /* unless it is restored or skipped */
    } * steps;
    size_t work; /* how many are to be restored */
};

/* Decides the outcome for each difference, and changes no file. With force, outside changes are
 * overwritten. */
void restore_plan(struct restore *restore, struct comparison *comparison,
                  const struct string_list *paths, bool force);

/* Restores what was planned. A failure changes the outcome of that path, and the rest goes on. */
void restore_apply(struct restore *restore, struct recorder *recorder);
void restore_release(struct restore *restore);
