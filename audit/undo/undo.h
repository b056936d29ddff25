/* undo.h - undoes a run's changes, from outside its supervisor: locks the journal, finds the
 * point, compares (compare.h), takes a checkpoint and restores (restore.h). Call from the thread
 * that is using the audit connection. */
#pragma once

#include "audit/undo/restore.h"
#include "audit/undo/restore_point.h"

/* An open journal and its records. A run that never changed anything has none. */
struct loaded_journal {
    struct journal_dir journal;
    struct journal_records records;
};

#define AUTO_READING AUTO(undo_release_journal)
#define NO_READING                                                                                 \
    {                                                                                              \
        .journal = JOURNAL_CLOSED                                                                  \
    }

int undo_load_journal(struct loaded_journal *reading, const struct audit_run *run,
                      struct error *error);
void undo_release_journal(struct loaded_journal *reading);

struct undo_options {
    const char *to;                  /* as restore_point_find takes it */
    const struct string_list *paths; /* absolute; none for all */
    bool dry_run;
    bool force;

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
    int before;             /* the checkpoint that holds the state before this undo, or 0 */
};

#define AUTO_UNDO AUTO(undo_release)

/* A path that could not be restored is not an error here: its outcome says so. Release undo even
 * on failure. */
int undo_run(struct audit *audit, const struct audit_run *run, const struct undo_options *options,
             struct undo *undo, struct error *error);
void undo_release(struct undo *undo);
