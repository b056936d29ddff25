/* package_rows.h - tells from a write's path that a package is being installed in the run's system,
 * or removed from it. That gives each step its packages while the run lasts. It goes by name, and a
 * run chooses names. Any thread. */
#pragma once

#include "audit/query/query.h"

/* "jq", "cowsay (npm)" or "requests (pip)" if the row makes or removes the name that stands for
 * that package; else NULL. The caller frees it. */
char *package_row_name(const struct audit_row *row);
