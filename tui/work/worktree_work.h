/* worktree_work.h - worktrees as a kind of work. Call from the thread that is using the
 * connection. */
#pragma once

#include "tui/work/worktree_changes.h"

extern const struct work_kind worktree_kind;

/* The rest is shared with worktree_merge.c. */

struct worktree_work {
    struct worktree_record record;
    int64_t run_end_ms; /* of the newest run in it; 0 if that is not known */
};

/* What one operation on the work has open. Zeroed, it is closed. */
struct worktree_session {
    struct audit *audit;
    struct work *work;
    struct worktree_record *record;
    struct audit_run *run; /* NULL if the history no longer has it */
    char *operand;
    struct work_git git;
    int lock; /* 0 unless it is for a change */
};

#define AUTO_WORKTREE_SESSION AUTO(worktree_session_close)

/* For a change, it waits for the record's lock and then reads the record again. -ENODEV if the
 * repository is gone. */
int worktree_session_open(struct worktree_session *session, struct audit *audit, struct work *work,
                          bool for_change, struct error *error);
void worktree_session_close(struct worktree_session *session);

/* The id that the work had when a person last reviewed it, or NULL. The caller frees it. */
char *worktree_work_reviewed(const struct worktree_record *record);

int worktree_merge(struct audit *audit, struct work *work, const struct merge_options *options,
                   struct error *error);
