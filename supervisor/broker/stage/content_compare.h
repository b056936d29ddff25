/* content_compare.h - compares a guarded file's new content with its present one, in the review
 * job. Any thread but the loop's, one at a time. */
#pragma once

#include "policies/content/harmless.h"
#include "share/base/hash_table.h"
#include "supervisor/broker/serve/broker_state.h"

struct content_comparison {
    enum file_format format; /* with FORMAT_NONE, no change is harmless */
    const char *path;
    const struct buffer *present;
    const struct buffer *proposed;

    /* What each file held when the run first changed it: a struct buffer, by path. */
    struct hash_table *first_versions;
};

/* Returns 1 if the change is harmless, else 0 with its diff and its risk appended, or -errno. */
int content_compare(struct broker *broker, const struct content_comparison *comparison,
                    struct buffer *diff, struct buffer *risk);
