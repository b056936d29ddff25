/* timeline.h - replays a journal's records into two directory trees at once: "then", as of a
 * chosen point in the log, and "now", as of its end. The trees contain only what the records
 * mention; everything else is the same in both. It reads no files, and borrows from the records.
 *
 * For one step, "then" is the present without that step's changes. One thread at a time per
 * timeline. */
#pragma once

#include "audit/undo/journal_record.h"
#include "share/base/hash_table.h"

/* A file or folder, like an inode: it keeps its identity across renames and hard links. The two
 * trees share their nodes. */
struct timeline_node {
    struct file_stat info;   /* the latest known; no inode until a record has seen it */
    struct hash_table names; /* of a folder: name -> struct timeline_entry */
    bool gone;               /* its last name was removed */

    /* For each, the first record after the point that saved it, and which therefore has its
     * value at the point. NULL if it has not changed since. */
    const struct journal_record *attributes;
    const struct journal_record *content;
    const struct journal_record *xattrs;

    const struct journal_record *changed; /* the last change after the point */
    const struct journal_record
        *dirty;              /* the last change, if no end state has been recorded since */
    uint64_t digest;         /* of the content as it was left, or 0 */
    const char *digest_path; /* its name then, which says how the digest was made */
    bool changed_outside;    /* somebody else changed it between two records */
    const struct journal_record
        *later;      /* the last change that is not the step's, after one that is */
    bool created;    /* by a record after the point */
    bool taken_over; /* it is new since the point, and somebody else has edited or made it */
    const struct journal_record *deleted; /* what last removed a name of it, after the point */
    int64_t first_modified_ns; /* its time when a record first saw it; 0 if a record created it */
    unsigned undo_opens;       /* how often an undo has opened it while the run had it open */

    /* Writes through a descriptor are not recorded. If the file was open for writing at the point,
     * only its time shows whether it was written afterwards, and then its content is unknown. */
    const struct journal_record *open_at_point; /* until a later record has settled that */
    bool content_unknown;

    /* Filled by timeline_locate. */
    char *path; /* one of its names now, or NULL */
    unsigned name_count;

    /* Filled by compare.c and restore.c. */
    char *then_path; /* one of its names then, or NULL if it had none */
    unsigned then_names;
    bool claimed;          /* its file on the disk has been chosen to become some "then" node */
    const char *placed_at; /* one of its names then, where its file is or has been put now */
    bool wanted;           /* an undo is about to give it a name */
    char *staged;          /* where the undo has moved its file meanwhile */

    struct timeline_node *next;
};

/* A name in a folder, like a directory entry, with the node that it leads to in each tree or
 * NULL. */
struct timeline_entry {
    struct timeline_node *then;
    struct timeline_node *now;
    struct timeline_node *removed;        /* what a delete removed, until the name is used again */
    const struct journal_record *changed; /* the last change after the point */
    const struct journal_record *later;   /* as for a node */
    bool carried; /* the step did not change it, but a later rename has brought its work here */
    bool changed_outside; /* somebody else replaced or changed the file between two records */
    bool in_new_folder;   /* so whatever no record has put here is somebody else's */
};

struct timeline {
    struct timeline_entry root;
    struct hash_table by_identity;
    struct timeline_node *nodes;
    bool one_step;
    int64_t point_ns; /* see struct journal_span */

    /* Set before replay. A file that somebody else has edited since the point then gets its last
     * edited state as its state "then". */
    bool keep_edits;
};

#define AUTO_TIMELINE AUTO(timeline_release)

/* The point lies just before the record with that index. */
void timeline_replay(struct timeline *timeline, const struct journal_records *records,
                     size_t point);
void timeline_replay_span(struct timeline *timeline, const struct journal_records *records,
                          struct journal_span span);

/* Adds a name that no record mentions, and that is therefore the same in both trees. */
void timeline_add_unrecorded(struct timeline *timeline, const char *path,
                             const struct file_stat *info);

/* Tells a node that was open at the point what its file looks like now. */
void timeline_check_open(const struct timeline *timeline, struct timeline_node *node,
                         const struct file_stat *info);

/* A node that is in neither tree. */
struct timeline_node *timeline_new_node(struct timeline *timeline, uint32_t mode);

struct timeline_child {
    const char *name;
    const struct timeline_entry *entry;
};

/* A folder's entries sorted by name, followed by one whose name is NULL. folder may be NULL. The
 * caller frees the array. */
struct timeline_child *timeline_children(const struct timeline_node *folder);

/* Whether a file on the disk or in a record is this node. */
bool timeline_is_node(const struct timeline_node *node, const struct file_stat *info);

/* The entry with this path in the "now" tree, and the node that has this name now; or NULL. */
const struct timeline_entry *timeline_find(const struct timeline *timeline, const char *path);
struct timeline_node *timeline_lookup(const struct timeline *timeline, const char *path);

/* Fills each node's path and name_count from the "now" tree. */
void timeline_locate(struct timeline *timeline);

void timeline_release(struct timeline *timeline);
