/* timeline.h - replays records into two trees at once: the names and files as they were at one
 * point in the log ("then"), and as the log leaves them ("now"). It knows only what the records
 * mention; all else is the same in both. It looks at no file, and borrows from the records. */
#pragma once

#include "audit/undo/journal_record.h"
#include "share/base/hash_table.h"

/* A file or folder, whatever its names. */
struct node {
    struct file_stat facts;  /* the latest known; no inode until a record has seen it */
    struct hash_table names; /* of a folder: name -> struct entry */
    bool gone;               /* its last name was removed */

    /* The first record after the point that tells of each; NULL where it has not changed since. */
    const struct record *attributes;
    const struct record *content;
    const struct record *xattrs;

    const struct record *changed;   /* the last change after the point */
    const struct record *unsettled; /* the last change, unless facts tell how that left it */
    uint64_t digest;                /* of the content as it was left, or 0 */
    bool foreign;                   /* somebody else changed it between two records */

    /* Filled by timeline_locate. */
    char *path; /* one of its names now, or NULL */
    unsigned name_count;

    /* For whoever compares the trees. */
    char *then_path; /* one of its names then, or NULL if it had none */
    unsigned then_names;
    bool claimed;       /* it is some node's anchor */
    const char *anchor; /* a name that it had then, where a file that can stand for it is now */
    bool wanted;        /* an undo is about to give it a name */
    char *staged;       /* where that has put it meanwhile */

    struct node *next;
};

struct entry {
    struct node *then;
    struct node *now;
    struct node *removed;         /* what a delete took from here, while nothing has followed */
    const struct record *changed; /* the last change after the point */
    bool foreign;
};

struct timeline {
    struct entry root;
    struct hash_table by_identity;
    struct node *nodes;
};

#define AUTO_TIMELINE AUTO(timeline_release)

/* The point lies just before the record with that index. */
void timeline_replay(struct timeline *timeline, const struct records *records, size_t point);

/* Adds a name that no record mentions, and that is therefore the same in both trees. */
void timeline_adopt(struct timeline *timeline, const char *path, const struct file_stat *facts);

/* The node that has this name now, or NULL. */
struct node *timeline_lookup(const struct timeline *timeline, const char *path);

/* Gives each node its present path. */
void timeline_locate(struct timeline *timeline);

void timeline_release(struct timeline *timeline);
