/* approved_versions.h - the versions of files that were approved for a project, kept as digests in
 * its file `approved`. Once that is full, the oldest go. Any thread.
 *
 * A name is a path relative to the workspace, or an absolute one outside it. */
#pragma once

#include "supervisor/known/known_versions.h"

struct approved_versions;

/* Does no I/O. root is that of struct project, and must outlive the result. */
struct approved_versions *approved_new(const char *root);
void approved_free(struct approved_versions *approved);

/* With NULL for version: whether any version has that name. */
bool approved_has(struct approved_versions *approved, const char *name,
                  const struct known_version *version);

/* If it cannot be stored, it still holds for this run. */
int approved_add(struct approved_versions *approved, const char *name,
                 const struct known_version *version);
