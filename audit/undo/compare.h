/* compare.h - lists the paths where the disk differs from how it was at a point in a journal.
 * Both `diff` and `undo` start from this list. It changes nothing. Any thread. */
#pragma once

#include "audit/undo/end_state.h"
#include "audit/undo/file_version.h"

/* A path where the two differ. */
struct difference {
    char *path;
    const struct timeline_entry *now_entry; /* may be NULL */
    struct timeline_node *then;             /* either may be NULL */
    struct timeline_node *now;
    struct file_version wanted;      /* as it was at the point */
    struct file_stat disk;           /* as it is; zeroed if the path does not exist */
    const struct journal_record *by; /* the last change; may be NULL */

    bool same_content;    /* and the same type */
    bool in_place;        /* the file on the disk can be fixed without replacing it */
    bool changed_outside; /* somebody else has changed it, */
    bool as_left;         /* but the last change is the run's or an undo's */
    bool overwritten;     /* the run has deleted or replaced somebody else's version */
    bool unchanged;       /* the two do not differ: it is listed only for that outside change */

    /* For one step; see step_plan.h. */
    const struct journal_record *later; /* the last change to it that is not the step's */
    bool contested;                     /* others have changed it too */
    bool stays;                         /* it is later work, or is as it was before the step */
    bool merged;                        /* the wanted version has later changes in it */
    char *conflict;                     /* why it cannot go back, if changed_outside */
};

struct comparison {
    const struct journal_dir *journal;
    const struct journal_records *records;
    struct journal_span span;
    const struct audit_run *run;
    struct timeline timeline;
    struct hash_table overwritten; /* path -> the last node that was */
    struct end_records ends;
    struct string_list placed_paths; /* owns the nodes' placed_at strings */
    struct difference *items;        /* sorted by path */
    size_t count;
};

#define AUTO_COMPARISON AUTO(compare_release)

struct compare_options {
    struct journal_span span; /* what to undo */
    const struct audit_run *run;
    bool live;       /* the run has not ended */
    bool keep_edits; /* see struct timeline */
};

void compare_with_disk(struct comparison *comparison, const struct journal_dir *journal,
                       const struct journal_records *records, struct compare_options options);
void compare_release(struct comparison *comparison);

struct difference *compare_find(const struct comparison *comparison, const char *path);

/* Lists a path that is not listed, with only its state on the disk. Other differences may move. */
struct difference *compare_insert(struct comparison *comparison, const char *path);

/* The differences below a folder are those from the returned index up to *end. */
size_t compare_range(const struct comparison *comparison, const char *folder, size_t *end);

/* Whether `by`, the last change at path, is to an agent's own state that paths do not name. The
 * workspace, the home folder and the folders above them do not name it. by may be NULL. */
bool compare_leaves_out(const struct audit_run *run, const struct string_list *paths,
                        const char *path, const struct journal_record *by);

/* A path as people read it: relative within the workspace, else with ~. The caller frees it. */
char *compare_show_path(const struct audit_run *run, const char *path);

/* Whether path is one of paths or lies below one. NULL or none selects all. */
bool compare_selects(const struct string_list *paths, const char *path);

/* "added", "deleted", "modified", "replaced" (by another type), "mode" or "touched": what has
 * happened to a path, given its modes then and now. */
const char *compare_word(uint32_t then, uint32_t now, bool same_content);
const char *review_word(const struct difference *difference);
