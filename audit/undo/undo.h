/* undo.h - takes a run's changes back, from outside its supervisor. */
#pragma once

#include "audit/undo/restore.h"
#include "audit/undo/restore_point.h"

/* A journal, read. A run that never changed anything has no records. */
struct reading {
    struct shelf shelf;
    struct records records;
};

#define AUTO_READING AUTO(reading_release)
#define NO_READING                                                                                 \
    {                                                                                              \
        .shelf = SHELF_CLOSED                                                                      \
    }

int reading_open(struct reading *reading, const struct audit_run *run, struct error *error);
void reading_release(struct reading *reading);

struct undo_options {
    const char *to;                  /* as point_find takes it */
    const struct string_list *paths; /* absolute; none for all */
    bool dry_run;
    bool force;

    /* For a live run, which the caller has paused: has its supervisor take a checkpoint, and
     * returns the number or -errno. NULL once the run has ended. */
    int (*checkpoint)(const char *name, void *data, struct error *error);
    void *data;
};

struct undo {
    struct reading reading;
    struct point point;
    struct review review;
    struct restore restore; /* what became of each difference */
    int before;             /* the checkpoint that holds the state before this undo, or 0 */
};

#define AUTO_UNDO AUTO(undo_release)

/* A path that could not be restored is no failure here: its fate says so. Release undo either way.
 */
int undo_run(struct audit *audit, const struct audit_run *run, const struct undo_options *options,
             struct undo *undo, struct error *error);
void undo_release(struct undo *undo);
