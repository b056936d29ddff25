/* restore.h - plans which of a comparison's differences to undo, and then changes the files. One
 * thread at a time. */
#pragma once

#include "audit/undo/compare.h"
#include "audit/undo/recorder.h"

/* KEPT and LOST are conflicts. */
enum undo_outcome {
    OUTCOME_SKIPPED, /* not asked for */
    OUTCOME_RESTORED,
    OUTCOME_HELD, /* meant to stay: an agent's state, or a file of a used repository */
    OUTCOME_KEPT, /* somebody else has changed it */
    OUTCOME_LOST, /* the journal does not have what it was */
    OUTCOME_FAILED,

};

#define RESTORE_EDITED_SINCE "somebody else has changed it"
#define RESTORE_EDITED_MEANWHILE "somebody else changed it, and then the run did again"
#define RESTORE_AS_EDITED "as somebody else last left it"
#define RESTORE_NOT_SAVED "its content at that point was not saved"

struct step {
    enum undo_outcome outcome;
    char *reason; /* NULL if it is skipped, or restored all the way */
};

struct restore_options {
    const struct string_list *paths; /* as compare_selects takes them */
    bool force;                      /* outside changes are overwritten */
};

struct restore {
    struct comparison *comparison;
    struct restore_options options;
    struct step *steps; /* one for each of the comparison's differences, in the same order */
};

#define AUTO_RESTORE AUTO(restore_release)

/* Planning changes no file. restore_choose gives each difference an outcome of its own, and
 * restore_conclude makes those of folders and their contents agree. */
void restore_choose(struct restore *restore, struct comparison *comparison,
                    struct restore_options options);
void restore_conclude(struct restore *restore);

/* NULL for NULL. */
struct step *restore_step_of(const struct restore *restore, const struct difference *difference);
void restore_set_outcome(struct step *step, enum undo_outcome outcome, const char *reason);

/* Restores what was planned. A failure changes the outcome of that path, and the rest goes on. */
void restore_apply(struct restore *restore, struct recorder *recorder);
void restore_release(struct restore *restore);
