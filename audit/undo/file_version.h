/* file_version.h - a file as it was at a point in a journal, and where its content is to be had. */
#pragma once

#include "audit/undo/journal_dir.h"
#include "audit/undo/timeline.h"

enum source {
    SOURCE_NONE,  /* it has no content, or none was needed */
    SOURCE_SAVED, /* in the journal */
    SOURCE_LIVE,  /* the file still has it, at its node's path */
    SOURCE_LOST,
};

struct version {
    struct file_stat facts; /* zeroed where nothing had the name */
    enum source source;
    uint64_t saved;
    char *link_text;
    struct buffer xattrs;
};

/* node is from the "then" tree, and may be NULL. */
void version_of(const struct node *node, struct version *version);
void version_release(struct version *version);

/* A descriptor to read its content from, or -errno. */
int version_open(const struct version *version, const struct node *node, const struct shelf *shelf);

/* Both compare it with a pinned file of the same type. */
bool version_has_content(const struct version *version, const struct node *node,
                         const struct shelf *shelf, int pinned, const struct file_stat *facts);
bool version_has_attributes(const struct version *version, int pinned,
                            const struct file_stat *facts);
