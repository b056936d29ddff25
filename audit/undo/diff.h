/* diff.h - what a run or one of its steps has changed: a list of files, a summary and a patch. It
 * may read many files, so do not call it on an event loop. Call from the thread that is using the
 * audit connection. */
#pragma once

#include "audit/store/audit_run.h"
#include "audit/undo/line_merge.h"
#include "audit/undo/path_class.h"

struct diff_options {
    const char *since; /* a point, as `undo --to` takes it; NULL for the start */
    int64_t step;      /* or only this step, from the files that it found to those that it left */

    /* Absolute; NULL or empty for all. For one file's patch, give its path and its `from`. A path
     * of a folded class is shown if it is named. */
    const struct string_list *paths;

    bool summary_only; /* no patch */
    bool count_lines;  /* of each file */
    bool all;          /* also packages, build output and caches, which are otherwise counted */
    bool git;          /* and what lies within .git */
    bool credentials;  /* are shown, and not replaced by REDACTED */
    bool json;         /* the summary is one JSON object a line */
    bool raw;          /* the patch holds the files' own bytes, and is not safe on a terminal */
    size_t max_bytes;  /* of the patch, which then ends with a line that says so; 0: no limit */
};

/* A changed path. Its text is the run's, and not escaped. */
struct diff_file {
    char *path;
    char *from;         /* its old path, if it was renamed */
    const char *change; /* added, deleted, modified, renamed, replaced, mode or touched */
    enum path_class class;
    bool directory;
    bool changed_since; /* by somebody else */
    struct line_counts lines;
    size_t patch_start; /* where its part of the patch begins */
};

/* Summary and patch are whole lines. Unless raw, the only control characters in them are newlines
 * and tabs. */
struct diff {
    struct diff_file *files; /* those that are shown, sorted by path */
    size_t count;
    size_t folded[PATH_CLASSES]; /* how many more there are */
    struct string_list refs;     /* "moved branch main from 1a2b3c4 to 5d6e7f8", escaped */

    struct buffer summary; /* a line for each path, with the command that changed it, and a total */
    struct buffer patch;   /* unified, in git's form */
    size_t masked;         /* how many files had a credential replaced */
    bool incomplete;       /* the journal was full before the run ended */
};

#define AUTO_DIFF AUTO(diff_release)

int diff_make(struct audit *audit, const struct audit_run *run, const struct diff_options *options,
              struct diff *diff, struct error *error);
void diff_release(struct diff *diff);
