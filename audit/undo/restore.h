/* restore.h - makes the files what a review says that they were. */
#pragma once

#include "audit/undo/compare.h"
#include "audit/undo/recorder.h"

enum fate {
    FATE_SKIPPED, /* not asked for */
    FATE_RESTORED,
    FATE_HELD, /* a git object that somebody else's work may need */
    FATE_KEPT, /* somebody else has changed it */
    FATE_LOST, /* the journal does not have what it was */
    FATE_FAILED,
};

/* One step for each of the review's differences. */
struct restore {
    struct review *review;
    struct step {
        enum fate fate;
        char *reason; /* unless it is restored or skipped */
    } * steps;
    size_t work; /* how many are to be restored */
};

/* Decides each fate, and changes nothing. */
void restore_plan(struct restore *restore, struct review *review, const struct string_list *paths,
                  bool force);

/* Goes on after a failure, which changes that step's fate. */
void restore_apply(struct restore *restore, struct recorder *recorder);
void restore_release(struct restore *restore);
