/* journal.h - saves what the broker's changes would destroy, so that a run can be undone. Any
 * thread; a slow save holds up only those that change the same file. */
#pragma once

#include "audit/undo/recorder.h"
#include "audit/write/writer.h"
#include "supervisor/core/notices.h"
#include "supervisor/process/pause.h"

struct journal;
struct settings;

struct journal_deps {
    const struct audit_run *run;
    struct audit_writer *writer;
    struct pause *pause;
    const struct notices *notices;
    pid_t init;
    const struct settings *settings;
};

/* It looks at nothing in the workspace. */
struct journal *journal_new(struct journal_deps deps);

/* Call these around every open for writing on the run's behalf, while the broker still holds the
 * descriptor. fd is negative if it failed, and folder is the file's, or -1. `journalled` says that
 * journal_before covers this open.
 */
void journal_opening(struct journal *journal);
void journal_opened(struct journal *journal, int fd, int folder, bool journalled);

/* Whether an `undo skip` line names the path. */
bool journal_skips(const struct journal *journal, const char *path);

/* Whether the file is a deleted one whose only hard link is the journal's. */
bool journal_has_link(struct journal *journal, int fd);

/* Whether some change has been made without being saved. */
bool journal_has_gaps(const struct journal *journal);

/* After the run's processes are gone: notes how the run left each changed file. */
void journal_finish(struct journal *journal);

/* Call before the change, and on 0 call journal_after without waiting for anything else. Otherwise
 * nothing was saved, error says why, and the broker asks a person before it goes on; it then calls
 * again with lossy, which notes the gap and cannot fail. -EAGAIN: the name has changed since it was
 * pinned, so resolve it again. */
int journal_before(struct journal *journal, struct journal_change *change, uint64_t command,
                   bool lossy, struct error *error);

/* result is the call's: -errno if nothing changed. opened is the descriptor that an open made, or
 * -1; it stays the broker's. */
void journal_after(struct journal *journal, struct journal_change *change, int result, int opened);

/* Pauses the run meanwhile, and returns the checkpoint's number, or -errno. name may be NULL. */
int journal_checkpoint(struct journal *journal, const char *name, struct error *error);
