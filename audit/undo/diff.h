/* diff.h - what a run has changed, as a summary and a patch. It may read many files, so do not
 * call it on an event loop. Call from the thread that is using the audit connection. */
#pragma once

#include "audit/store/audit_run.h"
#include "share/base/buffer.h"

struct diff_options {
    const char *since;               /* a point, as `undo --to` takes it; NULL for the start */
    const struct string_list *paths; /* absolute; NULL or empty for all */
    bool summary_only;
    bool git;         /* also what lies within .git, which is otherwise only counted */
    bool credentials; /* are shown, and not replaced by REDACTED */
    bool json;        /* the summary is one JSON object a line */
    bool raw;         /* the patch holds the files' own bytes, and is not safe on a terminal */
    size_t max_bytes; /* of the patch, which then ends with a line that says so; 0: no limit */
};

/* Both are whole lines. Unless raw, the only control characters in them are newlines and tabs. */
struct diff {
    struct buffer summary; /* a line for each path, with the command that changed it, and a total */
    struct buffer patch;   /* unified, in git's form */
    size_t count;          /* of changed paths */
    size_t masked;         /* how many of them had a credential replaced */
    bool incomplete;       /* the journal was full before the run ended */
};

#define AUTO_DIFF AUTO(diff_release)

int diff_make(struct audit *audit, const struct audit_run *run, const struct diff_options *options,
              struct diff *diff, struct error *error);
void diff_release(struct diff *diff);
