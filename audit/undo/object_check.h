/* object_check.h - checks that a repository will have all the objects that a restored ref, reflog
 * or index needs: somebody's `git gc` may have pruned them since.
 *
 * git does the check, in a git folder of ours within the journal. That borrows the repository's
 * objects, and those that the undo brings back. The repository's own configuration is never read,
 * since a run may have written it. The caller holds the journal's lock. */
#pragma once

#include "audit/undo/restore.h"
#include "share/base/string_list.h"

/* Fill the first three fields. The folder is made at the first check. */
struct object_check {
    const struct restore *restore;
    const char *workspace;
    const char *repository;

    char *folder;
    struct buffer tips; /* "^ID" for each ref's present value, whose history needs no checking */
    bool partial;       /* a partial clone, which has only its commits for certain */
    struct error error; /* why the last check failed */
    bool pruned;        /* git ran then, and missed an object */
};

#define AUTO_OBJECT_CHECK AUTO(object_check_release)

/* Whether all these objects are there, with all that they refer to. */
bool object_check_has(struct object_check *check, const struct string_list *ids);

/* The same for the objects that a file names. It closes fd, which may be -errno. */
bool object_check_has_index(struct object_check *check, int fd);
bool object_check_has_mentioned(struct object_check *check, int fd);

/* Adds the ids in a ref, a reflog or packed-refs, and closes fd. */
void object_check_list_mentioned(int fd, struct string_list *ids);

void object_check_release(struct object_check *check);
