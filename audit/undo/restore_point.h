/* restore_point.h - turns the argument of `undo --to` or `diff --since` into a position in a
 * journal. Call from the thread that is using the audit connection. */
#pragma once

#include "audit/store/audit_run.h"
#include "audit/undo/journal_record.h"

#define POINT_BEFORE_UNDO "before-undo"

struct restore_point {
    size_t index;    /* of the first record after it */
    char label[160]; /* "the start", "checkpoint 2 (tests pass)"...; may hold any bytes */
    int64_t time_ns; /* as in struct journal_span */
};

/* text is NULL or "start", a checkpoint's name (the newest of that name) or number, an event's id,
 * or a time. A number that could be both is the checkpoint's; "event:N" and "checkpoint:N" choose.
 */
int restore_point_find(struct audit *audit, const struct audit_run *run,
                       const struct journal_records *records, const char *text,
                       struct restore_point *point, struct error *error);

/* The span for undoing a step. If the journal ends with undos of it that were interrupted or taken
 * back, they count as part of the step. */
struct journal_span restore_point_step(const struct journal_records *records, uint64_t step);

/* Whether a checkpoint may have this name: it must not be mistaken for another kind of point. */
bool point_name_is_free(const char *name);
