/* embedded.h - files that the Makefile builds into the binary: the profiles, the demo, a style
 * sheet, what starts PostgreSQL, and sudo's library. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *path; /* as in the source tree */
    const char *text; /* followed by a NUL */
    size_t size;
};

/* Ends with a NULL path. */
extern const struct embedded_file embedded_files[];

/* The file whose path has this ending. There must be one. */
const struct embedded_file *embedded_find(const char *ending);
