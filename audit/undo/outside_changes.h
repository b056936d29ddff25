/* outside_changes.h - tells a journal's own changes from those that somebody else has made. */
#pragma once

#include "audit/undo/timeline.h"

/* The times after which the run, and each undo, changed nothing more. */
struct ends {
    const struct record **records;
    size_t count;
    int64_t last_ns[2]; /* of the run's last record, and of an undo's */
    bool live;
};

void ends_find(struct ends *ends, const struct records *records, bool live);
void ends_release(struct ends *ends);

/* Whether the pinned file at path is other than the journal's writers left that node. */
bool foreign_differs(const struct ends *ends, const struct node *node, const char *path, int pinned,
                     const struct file_stat *facts);

/* Whether somebody else has used a .git folder since that time, and so may have come to depend on
 * objects that the run put there. With force, the files that undo will overwrite do not count. */
bool foreign_used_git(const struct ends *ends, const struct timeline *timeline, const char *folder,
                      int64_t since_ns, bool force);
