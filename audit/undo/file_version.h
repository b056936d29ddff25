/* file_version.h - a file as it was at a point in a journal, and where to get its content. Any
 * thread. */
#pragma once

#include "audit/undo/journal_dir.h"
#include "audit/undo/timeline.h"

enum content_source {
    SOURCE_NONE,   /* it has no content, or none was needed */
    SOURCE_SAVED,  /* in the journal */
    SOURCE_LIVE,   /* the file still has it, at its node's path */
    SOURCE_MEMORY, /* in `content`, such as the result of a merge */
    SOURCE_LOST,   /* it was not saved */
};

struct file_version {
    struct file_stat facts; /* zeroed if the name did not exist */
    enum content_source source;
    uint64_t saved;
    struct buffer content;
    char *link_text;
    struct buffer xattrs;
};

/* node is from the "then" tree, and may be NULL. */
void version_of(const struct timeline_node *node, const struct journal_dir *journal,
                struct file_version *version);
void version_release(struct file_version *version);

/* A descriptor to read its content from, or -errno. */
int version_open(const struct file_version *version, const struct timeline_node *node,
                 const struct journal_dir *journal);

/* Both compare it with a pinned file of the same type. */
bool version_has_content(const struct file_version *version, const struct timeline_node *node,
                         const struct journal_dir *journal, int pinned,
                         const struct file_stat *info);
bool version_has_attributes(const struct file_version *version, int pinned,
                            const struct file_stat *info);
