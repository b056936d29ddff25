/* row.h - makes the rows of query.h out of entries. For audit/ alone. */
#pragma once

#include "audit/entry.h"
#include "audit/query.h"

/* What neighbouring rows tend to share. Zero it, and set audit. */
struct row_context {
    struct audit *audit;
    int64_t run;
    char *run_name;
    char *project;
    char *workspace;
    char *home;
    int64_t serial;
    char *command;
};

void row_context_release(struct row_context *context);

/* Visits the entry's row, unless project is given and is not its project; *visited counts. */
int row_visit(struct row_context *context, const struct entry *entry, const char *project,
              int (*visit)(const struct audit_row *row, void *data), void *data, size_t *visited,
              struct error *error);
