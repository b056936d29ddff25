/* commit_walk.h - visits commits, newest first. Each is read once. For the git job only.
 *
 * A run chooses its commits' dates, so nothing but speed may depend on the order. */
#pragma once

#include "share/base/arena.h"
#include "share/base/hash_table.h"
#include "supervisor/helpers/git/git_objects.h"

/* Or whatever else a ref names. A tag has its target as its only parent. */
struct walk_commit {
    struct git_id id;
    struct git_id tree;
    enum git_object_type type;
    int64_t date;
    struct buffer parents; /* a list of ids */
    bool queued;
    unsigned flags; /* the caller's */
};

/* Zeroed but for objects, it is empty. */
struct commit_walk {
    struct git_objects *objects;
    struct hash_table commits; /* by id */
    struct buffer queue;       /* a heap of pointers */
    struct arena memory;
};

#define AUTO_WALK AUTO(commit_walk_release)
void commit_walk_release(struct commit_walk *walk);

/* child is NULL for a tip. What has no date of its own takes the child's. */
struct walk_commit *commit_walk_get(struct commit_walk *walk, const struct git_id *id,
                                    const struct walk_commit *child);

/* Does nothing if the commit is in the queue. */
void commit_walk_push(struct commit_walk *walk, struct walk_commit *commit);

/* Takes the newest from the queue; NULL if that is empty. */
struct walk_commit *commit_walk_pop(struct commit_walk *walk);
