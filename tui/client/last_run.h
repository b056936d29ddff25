/* last_run.h - the meaning of `last`: the newest run of the project that the current folder is in.
 * In home or above it, which are no project, it is the newest of all. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/audit_run.h"

/* In a project that has had no run, what only reads the history shows the newest run of all, and
 * says so. */
enum last_scope { LAST_HERE_ONLY, LAST_OR_ELSEWHERE };

/* As audit_run_find and audit_filter_set, with that meaning of `last`. */
int last_run_find(struct audit *audit, const char *text, enum last_scope scope,
                  struct audit_run **run, struct error *error);
int last_run_filter_set(struct audit *audit, struct audit_filter *filter, const char *name,
                        const char *value, struct error *error);

/* The same among live runs. */
int last_run_live(int64_t *run, struct error *error);
