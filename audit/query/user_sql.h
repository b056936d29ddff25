/* user_sql.h - runs the read-only query of `gatehouse sql`. Call from the thread that is using
 * the connection. */
#pragma once

#include "audit/store/audit_open.h"

#include <stddef.h>

enum cell_type { CELL_NULL, CELL_INTEGER, CELL_REAL, CELL_TEXT };

struct cell {
    enum cell_type type;
    const char *text; /* followed by a NUL, and empty for CELL_NULL */
    size_t size;
};

/* Visits the columns' names, then each row. The query is over by then, so a visitor may block. A
 * nonzero result of visit ends the walk and is returned. */
int audit_sql(struct audit *audit, const char *query,
              int (*visit)(const struct cell *cells, size_t count, void *data), void *data,
              struct error *error);
