/* worktree_record.h - what gatehouse knows of a run's worktree. It is kept in the state folder,
 * where no run can change it, because the worktree's own .git file cannot be believed. Each record
 * is a folder `worktrees/KEY` with the JSON file `record`, which is replaced whole. Any thread. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

#include <stdint.h>

/* A stage is stored before the changes that it names begin, so a later command can finish them. */
enum worktree_stage {
    WORKTREE_WAITING,
    WORKTREE_MERGING,  /* files are being put into the checkout */
    WORKTREE_REMOVING, /* the work is merged or pushed, and the worktree is being removed */
    WORKTREE_MERGED,
    WORKTREE_DROPPING,
    WORKTREE_DROPPED,
    WORKTREE_RESTORING,
};

/* Zeroed, it is empty. */
struct worktree_record {
    char *folder; /* the record's own */
    enum worktree_stage stage;
    int64_t made_ms;
    int64_t ended_ms; /* when it was merged or dropped */

    char *path;
    char *git_dir;    /* the worktree's own git folder */
    char *repository; /* the common one */
    char *project;
    char *checkout;  /* the person's worktree, from which the run was started */
    char *reference; /* refs/heads/gatehouse/NAME */

    struct string_list copies;    /* relative paths that `copy` lines brought */
    struct string_list elsewhere; /* what the run changed outside the worktree, in words */

    /* Both hold "ID REF". The first is empty until branches_known. */
    struct string_list made_branches;
    struct string_list removed_branches;
    bool branches_known;

    /* Of the last merge that was begun. */
    char *work_id;
    char *work_commit;
    char *target; /* the branch's ref */
    char *old_commit;
    char *new_commit;
    char *fingerprint;          /* NULL if the worktree is to stay */
    struct string_list ignored; /* relative paths that are kept when the worktree goes */
    bool pushed;                /* it is for a pull request */
};

#define AUTO_WORKTREE_RECORD AUTO(worktree_record_release)

/* The real path of the folder that holds every project's worktrees. The caller frees it. */
char *worktree_record_worktrees(void);

/* The folder in it for one project. The caller frees it. */
char *worktree_record_project_folder(const char *project);

/* A name that suits both a folder and a branch. The caller frees it. */
char *worktree_record_plain_name(const char *name);

/* Adds the folder of each record. */
void worktree_record_list(struct string_list *folders);

/* -ENOENT if there is none; -ENOTSUP if it needs a newer gatehouse. */
int worktree_record_load(const char *folder, struct worktree_record *record, struct error *error);

/* Makes the record's folder if it has none. The record is on the disk when this returns. */
int worktree_record_save(struct worktree_record *record, struct error *error);

/* A run holds this lock, and so does a command that changes the worktree. Returns a descriptor, or
 * -errno: without `wait`, -EWOULDBLOCK if it is held. */
int worktree_record_lock(const struct worktree_record *record, bool wait);

/* A hash of the worktree's metadata, which changes with any of its files or its HEAD. The caller
 * frees it. */
char *worktree_record_fingerprint(const struct worktree_record *record);

/* Whether a `copy` line brought the file at this relative path. */
bool worktree_record_is_copy(const struct worktree_record *record, const char *path);

/* The branch's name, without refs/heads/. */
const char *worktree_record_branch(const struct worktree_record *record);

void worktree_record_release(struct worktree_record *record);
