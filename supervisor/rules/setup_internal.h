/* setup_internal.h - what the parts of setup.h share. */
#pragma once

#include "share/base/hash_table.h"
#include "supervisor/helpers/setup/setup_job.h"
#include "supervisor/rules/setup.h"

#include <pthread.h>

struct setup {
    struct setup_place place;
    char *cwd;
    struct buffer input;
    struct forked_job first_scan;
    struct buffer records;           /* of the last scan */
    struct policy *before_proposals; /* from before any proposal added a guard, or NULL */

    pthread_mutex_t lock;
    struct lines new_lines;
    struct hash_table added; /* the text of each line so far */
};

struct scan_record {
    enum setup_record type;
    const char *path;
    struct buffer more;
};

bool setup_next_record(const struct setup *setup, size_t *offset, struct scan_record *record);

/* The same for another scan's records. */
bool scan_next_record(const struct buffer *records, size_t *offset, struct scan_record *record);

/* Adds "START PATHEND" and returns true, unless it is there already. */
bool setup_add_line(struct setup *setup, const struct line *like, const char *start,
                    const char *path, const char *end);

/* Returns whether any is new. */
bool setup_add_guards(struct setup *setup, const struct buffer *records);

void setup_add_reads(struct setup *setup, const struct policy *policy);

/* origin is the file that names the path, or NULL. */
void setup_allow_read(struct setup *setup, const struct policy *policy, const char *origin,
                      const char *path, enum read_grant grant);

/* Tools' settings, Playwright's browsers and agents' folders for the project. */
void setup_allow_tools(struct setup *setup, const struct policy *policy);
