/* end_state.h - tells a writer's own changes from outside changes, which undo must not
 * overwrite.
 *
 * Records are written before a change, and writes through a descriptor are not seen at all. So
 * soon after it is closed, the writer records each changed file's end state: mode, size, time and a
 * digest. A file that later differs from it was changed by somebody else. A file with no end
 * state yet is dirty. writer_watch.h covers it then, and if the writer was killed it is judged by
 * whether its ctime is later than the writer's end. Any thread. */
#pragma once

#include "audit/undo/timeline.h"
#include "share/base/error.h"

struct recorder;

/* Records the end state of the files changed since the last call, at a cost proportional to
 * their number. `last` means that the writer and all its processes have ended. */
int end_state_record(struct recorder *recorder, bool last, struct error *error);

/* The same, and records a checkpoint. Nothing may write to the run's open files meanwhile.
 * Returns 1, with the error filled, if one of them could not be saved; the checkpoint is then
 * recorded without it. */
int end_state_checkpoint(struct recorder *recorder, int number, const char *name,
                         struct error *error);

/* Removes the copies of files that were opened for writing and still hold the same bytes: those
 * that are due by then (saved_files.h), or all with INT64_MAX. */
void end_state_drop_spares(struct recorder *recorder, int64_t now_ms);

/* The end records of the run and of each undo. */
struct end_records {
    const struct journal_record **records;
    size_t count;
    int64_t last_ns[2]; /* of the run's last record, and of an undo's */
    bool live;
};

void end_state_find_ends(struct end_records *ends, const struct journal_records *records,
                         bool live);
void end_state_release_ends(struct end_records *ends);

/* Whether the pinned file at path differs from how the journal's writers left that node. */
bool end_state_differs(const struct end_records *ends, const struct timeline_node *node, int pinned,
                       const struct file_stat *info);

/* Whether the writers are known to have left that node with the content that fd has. */
bool end_state_has_content(const struct timeline_node *node, int fd);
