/* row_decode.h - turns stored entries into the rows of query.h, joining each decision with its
 * command and outcome. Internal to audit/. Call from the thread that is using the connection. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/entry.h"

/* A cache of what neighbouring rows tend to share. Zero it, then set audit and filter. */
struct row_context {
    struct audit *audit;
    const struct audit_filter *filter;
    int64_t run;
    char *run_name;
    char *project;
    char *workspace;
    char *home;
    char *command;
    bool command_is_agent;
    int64_t packed_run; /* of the last command that was packed */
    int64_t packed_serial;
};

void row_context_release(struct row_context *context);

struct row_source {
    struct audit_entry entry;
    struct audit_entry joined;
};

/* Like entry_pack and entry_unpack. row_pack also looks up the command and the outcome, in the
 * caller's transaction. Every row must be visited, in the order of packing, because a command
 * that repeats is packed only once. */
void row_pack(struct row_context *context, const struct audit_entry *entry, struct buffer *out);
size_t row_unpack(const char *bytes, struct row_source *source);

/* Visits the row and increments *visited, unless the filter wants another project. */
int row_visit(struct row_context *context, const struct row_source *source,
              int (*visit)(const struct audit_row *row, void *data), void *data, size_t *visited,
              struct error *error);
