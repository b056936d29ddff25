/* step_changes.h - what each step did to each path, from one pass over a journal: the file as the
 * step found it, and as it left it. It can follow a journal that grows. One thread at a time. */
#pragma once

#include "audit/undo/journal_dir.h"
#include "share/base/arena.h"
#include "share/base/hash_table.h"

/* A file between two changes. Records come before their change, so it is filled in later: by its
 * end state, or by the next change, which saves it. */
struct step_version {
    struct file_stat info;
    bool closed;    /* info is final, so a file that differs from it has been edited since */
    bool edited;    /* somebody else wrote to it before that */
    uint64_t saved; /* its content's number, or 0 */
    uint64_t digest;
    const char *link_text;
    const char *xattrs; /* NULL until a record has saved them */
    size_t xattrs_size;
    const char *path;              /* its last known name, */
    size_t next_move;              /* and the first rename since then */
    struct step_version *previous; /* that was modified into this one, */
    uint64_t step;                 /* and by which step */
    bool sets_xattrs;              /* that change was to its extended attributes */
    uint64_t linked_in;            /* the last step to give it another name, or 0 */
    struct step_version *next;     /* that this one was modified into, or NULL */
    struct step_version *same;     /* a later version with the same content, or NULL */
};

struct step_change {
    uint64_t step;
    const char *path;
    const struct step_version *before; /* NULL: there was nothing at path */
    const struct step_version *after;
    const char *from; /* the name that `after` had before the step, if it had another */
    uint64_t command; /* the serial of the last to change it */
    bool agent_state;
    bool had_links;   /* `before` had other names too */
    bool mixed;       /* somebody else changed it between two of the step's changes */
    size_t next_move; /* the first rename after the step's last change */
    struct step_change *next;
};

/* A zeroed one is empty. */
struct step_changes {
    struct hash_table steps;    /* number -> struct journal_step */
    struct hash_table changes;  /* number and path -> struct step_change */
    struct hash_table versions; /* struct file_id -> its latest struct step_version */
    struct hash_table creating; /* record id -> struct step_version */
    struct hash_table remade;   /* path -> a folder made where its step removed one, until seen */
    struct buffer moves;        /* of struct path_move */
    struct buffer undos;        /* of struct undo_mark */
    struct arena memory;
    size_t records; /* how many have been taken, */
    off_t offset;   /* and with step_changes_follow, their length */
};

#define AUTO_STEP_CHANGES AUTO(step_changes_release)

/* Takes all of a journal's records. */
void step_changes_add(struct step_changes *changes, const struct journal_records *records);

/* Or takes those that are new since the last call. Pointers from before it are then invalid. */
int step_changes_follow(struct step_changes *changes, const struct journal_dir *journal,
                        struct error *error);
void step_changes_release(struct step_changes *changes);

/* The first of a step's changes, in the order of their first records; or NULL. */
const struct step_change *step_changes_of(const struct step_changes *changes, uint64_t step);
const struct step_change *step_changes_find(const struct step_changes *changes, uint64_t step,
                                            const char *path);

/* The change at the old name, if this one is to be shown as a rename; else NULL. */
const struct step_change *step_changes_origin(const struct step_changes *changes,
                                              const struct step_change *change);

/* Whether an undo has taken the whole step back, and has not been taken back itself. */
bool step_changes_undone(const struct step_changes *changes, uint64_t step);

/* Where the renames from that one on have taken a path. The caller frees it. */
char *step_changes_locate(const struct step_changes *changes, const char *start, size_t next_move);

/* A descriptor for a regular file's content or a symlink's text; -ENODATA if it was not saved and
 * the file no longer has it, or if there is none. version may be NULL. */
int step_changes_open(const struct step_changes *changes, const struct journal_dir *journal,
                      const struct step_version *version);

/* Whether the two are known to have the same type and content. Either may be NULL. */
bool step_changes_same(const struct step_changes *changes, const struct journal_dir *journal,
                       const struct step_version *a, const struct step_version *b);

/* Whether the path ended up as the step found it, times aside. */
bool step_changes_is_void(const struct step_changes *changes, const struct journal_dir *journal,
                          const struct step_change *change);
