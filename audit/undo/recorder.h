/* recorder.h - writes changes into an open journal. The supervisor has one for the run's changes,
 * and `undo` has one for its own. Any thread. */
#pragma once

#include "audit/undo/content_store.h"
#include "audit/undo/path_locks.h"
#include "policies/request.h"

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
    struct journal_name at;   /* what changes; of a rename or link, the new name */
    struct journal_name from; /* of a rename or link, the old name */
    bool exchange;            /* RENAME_EXCHANGE */
    bool truncates;           /* OP_MODIFY that empties the file */
    void *saved;              /* the journal's own, from journal_before to journal_after */
};

struct recorder {
    const struct shelf *shelf;
    unsigned flags; /* for every record */
    struct keeper keeper;
    struct turns turns;
    atomic_bool folders_moved; /* so a pinned name may no longer be where its path says */

    /* Files open for writing that lost a name and have another, which may be unknown. Under the
     * keeper's lock. */
    int *orphans;
    size_t orphan_count;

    off_t settled; /* the log's length at the last settling */
};

/* With RECORD_BY_UNDO the caller holds the log's lock exclusively all along. */
void recorder_init(struct recorder *recorder, const struct shelf *shelf, int64_t cap,
                   unsigned flags);
void recorder_release(struct recorder *recorder);

/* As journal_before and journal_after. */
int recorder_before(struct recorder *recorder, struct journal_change *change, uint64_t command,
                    bool lossy, struct error *error);
void recorder_after(struct recorder *recorder, struct journal_change *change, int result,
                    int opened);
