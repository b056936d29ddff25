/* compare.h - compares the files as they were at a point in a journal with those on the disk now.
 * It changes nothing. */
#pragma once

#include "audit/undo/file_version.h"
#include "audit/undo/outside_changes.h"

/* A path where the two differ. */
struct difference {
    char *path;
    const struct entry *now_entry; /* may be NULL */
    struct node *then;             /* either may be NULL */
    struct node *now;
    struct version wanted;
    struct file_stat disk;
    const struct record *by; /* the last change; may be NULL */

    bool same_content; /* and the same type */
    bool in_place;     /* the file on the disk can become the wanted one, and need not make way */
    bool foreign;      /* somebody else has changed it */
};

struct review {
    const struct shelf *shelf;
    const struct records *records;
    struct timeline timeline;
    struct ends ends;
    struct string_list anchors;
    struct difference *items; /* sorted by path */
    size_t count;
};

#define AUTO_REVIEW AUTO(review_release)

/* A rename is recorded before it is made, so one whose writer was killed has no outcome. This looks
 * at the disk, and adds the outcomes to the records. Returns how many it added. */
size_t review_resolve(struct records *records);

/* Other names of hard-linked files are looked for in the workspace. */
void review_make(struct review *review, const struct shelf *shelf, const struct records *records,
                 size_t point, const char *workspace, bool live);
void review_release(struct review *review);

struct difference *review_find(const struct review *review, const char *path);

/* Whether path is one of paths or lies below one. NULL or none selects all. */
bool review_selects(const struct string_list *paths, const char *path);

/* "added", "deleted", "modified", "replaced" (by another type), "mode" or "touched": what has
 * happened since the point. */
const char *review_word(const struct difference *difference);
