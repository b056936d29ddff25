/* recorder.h - records each file change in an open journal, and saves what it would destroy,
 * before it is made. The supervisor has a recorder for the run's changes, and `undo` has one for
 * its own. Any thread. */
#pragma once

#include "audit/undo/git_record.h"
#include "audit/undo/path_class.h"
#include "audit/undo/saved_files.h"
#include "audit/undo/writer_watch.h"
#include "policies/request.h"

/* A path as the run sees it. The descriptors are O_PATH and belong to the caller. */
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
    bool opened;              /* OP_MODIFY whose descriptor is open for writing already */
    bool agent_state;         /* see RECORD_AGENT_STATE */
    uint64_t step;            /* see struct journal_record */
    const int *content;       /* of an undo's OP_MODIFY, a descriptor with the new content */
    void *saved;              /* the recorder's state between recorder_before and recorder_after */
};

/* Held from before a change's record is written until the change is made, so that the log has
 * changes in the order in which they happened. Changes to different files run in parallel. An
 * exclusive lock waits for all others, but blocks none while it waits. */
struct path_lock {
    const char *paths[2]; /* NULL for none */
    uint64_t inodes[2];   /* 0 for none */
    bool exclusive;
    struct path_lock *next;
};

struct path_locks {
    pthread_mutex_t mutex;
    pthread_cond_t freed;
    struct path_lock *held;
    int shared_fd; /* has a shared flock while any is held, so an undo can exclude them; or -1 */
    const struct path_lock *shared; /* see recorder_share_lock; or NULL */
    struct hash_table taken_paths;  /* by others, since that lock was shared */
    struct hash_table taken_inodes;
};

struct recorder {
    const struct journal_dir *journal;
    unsigned flags; /* for every record */
    uint64_t step;  /* for those of a change that has none */
    const struct path_classifier
        *classifier; /* if set, what a step leaves in a listed path is saved */
    struct content_store store;
    struct saved_files files;
    struct git_recorder git;
    struct writer_watch *watch; /* may be NULL; not owned */
    struct path_locks locks;
    atomic_bool full;          /* RECORD_FULL has been written */
    atomic_bool folders_moved; /* so a pinned name may no longer be where its path says */

    /* Files that are open for writing and lost one name but have another, which the log may not
     * know. Checkpoints must still save them. Guarded by the content store's mutex. */
    int *orphans;
    size_t orphan_count;

    off_t end_state_offset; /* the log's length when end states were last recorded */
    struct buffer carried;  /* a record for each file that was then left for the next pass */
};

/* With RECORD_BY_UNDO the caller holds the log's lock exclusively all along. */
void recorder_init(struct recorder *recorder, const struct journal_dir *journal, int64_t cap,
                   unsigned flags);
void recorder_release(struct recorder *recorder);

/* Call recorder_before, make the change if it returns 0, and then call recorder_after at once:
 * the path lock is held in between. -EAGAIN means that a name changed after it was pinned. With
 * lossy, failures to save or record are ignored. result is the change's, and opened is the
 * descriptor that an open made, or -1. */
int recorder_before(struct recorder *recorder, struct journal_change *change, uint64_t command,
                    bool lossy, struct error *error);
void recorder_after(struct recorder *recorder, struct journal_change *change, int result,
                    int opened);

/* Records that somebody else has opened the file for writing so many times, unless that is 0. */
int recorder_note_others(struct recorder *recorder, const char *path, const struct file_stat *info,
                         unsigned others);

/* The lock must stay at the same address while it is held. */
void recorder_lock(struct recorder *recorder, struct path_lock *lock);
void recorder_unlock(struct recorder *recorder, struct path_lock *lock);

/* Lets all changes but a folder's rename go on while an exclusive lock is still held. Until it is
 * unlocked, recorder_lock_untouched takes a lock of one path and one inode, or returns false if
 * somebody has locked either meanwhile. */
void recorder_share_lock(struct recorder *recorder, struct path_lock *lock);
bool recorder_lock_untouched(struct recorder *recorder, struct path_lock *lock);
