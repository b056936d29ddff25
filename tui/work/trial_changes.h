/* trial_changes.h - what merging a trial would do to the disk as it is now. It follows no symlink
 * and changes nothing. What an interrupted merge has done already is not listed. */
#pragma once

#include "audit/undo/nofollow_fs.h"
#include "tui/work/trial_store.h"

struct trial_change {
    char *path;
    struct file_stat disk; /* zeroed if nothing has that name */
    uint32_t mode;         /* that it is to have; 0 to delete it */
    int64_t size;
    int64_t modified_ns;
    bool same_content;

    /* Set where the new content is not just that of the trial's file. */
    bool is_rewritten;
    struct buffer content;

    const char *conflict;  /* why it cannot be merged, to follow its path; or NULL */
    bool loses_credential; /* the trial's version lacks one that the file has */
};

/* In an order in which they can be made: what is in a folder is deleted before the folder, and
 * added after it. */
struct trial_changes {
    const struct trial *trial;
    const struct audit_run *run;
    struct trial_change *items;
    size_t count;
};

#define AUTO_TRIAL_CHANGES AUTO(trial_changes_release)

/* Fills zeroed changes, which borrow the trial and its run. Release them even on failure. */
int trial_changes_find(const struct trial *trial, const struct audit_run *run,
                       struct trial_changes *changes, struct error *error);
void trial_changes_release(struct trial_changes *changes);

/* Call it before merging changes that have no conflict. The journal saves a file by linking it,
 * which moves its ctime, and after an interruption that must not pass for the person's change. */
int trial_changes_note_checked(const struct trial_changes *changes, struct error *error);

/* "added", "deleted", "modified", "replaced" or "mode". */
const char *trial_change_word(const struct trial_change *change);

/* These give a descriptor with the file's content or the symlink's text, or a negative number. */
int trial_change_open_old(const struct trial_change *change);
int trial_change_open_new(const struct trial_changes *changes, const struct trial_change *change);

/* Pins what the trial has at that path. info may be NULL. */
int trial_pin(const struct trial *trial, const char *path, struct file_stat *info);
