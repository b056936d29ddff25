/* journal.h - saves what the broker's changes would destroy, so that a run can be undone. Any
 * thread; a slow save holds up only those that change the same file. */
#pragma once

#include "supervisor/queue/parts.h"

/* One name in the run's view, pinned. The descriptors are O_PATH and stay the broker's. */
struct journal_name {
    const char *path;
    int parent; /* -1 where the file was reached through a descriptor */
    const char *name;
    int object; /* -1 if nothing has that name */
};

/* op is OP_CREATE, OP_MODIFY (an open for writing, or a truncate), OP_DELETE, OP_RENAME, OP_LINK,
 * OP_SYMLINK, OP_MKDIR, OP_CHMOD, OP_CHOWN, OP_TIMES or OP_XATTR. Neither end is scratch. */
struct journal_change {
    enum op op;
    struct process *process;
    struct journal_name at;   /* what changes; of a rename or link, the new name */
    struct journal_name from; /* of a rename or link, the old name */
    bool exchange;            /* RENAME_EXCHANGE */
    bool truncates;           /* OP_MODIFY that empties the file */
    void *saved;              /* the journal's own, from journal_before to journal_after */
};

/* Sets parts->journal. It looks at nothing in the workspace. */
void journal_start(struct parts *parts);

/* After the run's processes are gone: notes how the run left each changed file. */
void journal_finish(struct journal *journal);

/* Call before the change, and on 0 call journal_after without waiting for anything else. Otherwise
 * nothing was saved, error says why, and the broker asks a person before it goes on; it then calls
 * again with lossy, which notes the gap and cannot fail. -EAGAIN: the name has changed since it was
 * pinned, so resolve it again. */
int journal_before(struct journal *journal, struct journal_change *change, bool lossy,
                   struct error *error);

/* result is the call's: -errno if nothing changed. opened is the descriptor that an open made, or
 * -1; it stays the broker's. */
void journal_after(struct journal *journal, struct journal_change *change, int result, int opened);

/* Pauses the run meanwhile, and returns the checkpoint's number, or -errno. name may be NULL. */
int journal_checkpoint(struct journal *journal, const char *name, struct error *error);
