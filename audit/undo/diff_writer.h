/* diff_writer.h - adds changed paths and refs to a diff. Internal to diff.c, which finds them. */
#pragma once

#include "audit/undo/diff.h"
#include "audit/undo/git_plan.h"

struct diff_writer {
    struct audit *audit;
    const struct audit_run *run;
    const struct diff_options *options;
    struct diff *diff;
    struct path_classifier classifier;
    struct hash_table commands; /* serial -> command line */
    bool full;
};

struct diff_side_file {
    const char *path;
    uint32_t mode; /* 0: there is no file */
    int fd;        /* the content or a symlink's text, if diff_writer_needs_content */
};

struct diff_item {
    struct diff_side_file old; /* with another path, it was renamed */
    struct diff_side_file new;
    bool same_content;
    bool changed_since;
    bool saved;
    const struct journal_record *by; /* only its command, step and flags are used; may be NULL */
};

/* Whether the options list the path, or only count it. */
bool diff_writer_shows(const struct diff_writer *writer, const char *path,
                       const struct journal_record *by);

/* Whether one patch can rename the one to the other. */
bool diff_writer_can_rename(const struct diff_writer *writer, const char *from, const char *to);

bool diff_writer_needs_content(const struct diff_writer *writer);

int diff_writer_add(struct diff_writer *writer, const struct diff_item *item, struct error *error);
void diff_writer_add_ref(struct diff_writer *writer, const struct git_change *change);

/* span is "since the start", "in step 3" or the like. */
void diff_writer_finish(struct diff_writer *writer, const char *span, int64_t full_ms,
                        bool ephemeral);
