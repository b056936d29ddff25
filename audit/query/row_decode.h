/* row_decode.h - makes the rows of query.h out of entries. For audit/ alone. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/entry.h"

/* What neighbouring rows tend to share. Zero it, and set audit and filter. */
struct row_context {
    struct audit *audit;
    const struct audit_filter *filter;
    int64_t run;
    char *run_name;
    char *project;
    char *workspace;
    char *home;
    char *command;
    int64_t packed_run; /* of the last command that was packed */
    int64_t packed_serial;
};

void row_context_release(struct row_context *context);

struct row_source {
    struct entry entry;
    struct entry joined;
};

/* As entry_pack and entry_unpack. The first also looks up the command and the outcome, in the
 * caller's transaction. Rows are to be visited in the order of packing, leaving none out. */
void row_pack(struct row_context *context, const struct entry *entry, struct buffer *out);
size_t row_unpack(const char *bytes, struct row_source *source);

/* Visits the row, unless the filter wants another project; *visited counts. */
int row_visit(struct row_context *context, const struct row_source *source,
              int (*visit)(const struct audit_row *row, void *data), void *data, size_t *visited,
              struct error *error);
