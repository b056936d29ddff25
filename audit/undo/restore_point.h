/* restore_point.h - finds the place in a journal that a person names. */
#pragma once

#include "audit/store/runs.h"
#include "audit/undo/journal_record.h"

#define POINT_BEFORE_UNDO "before-undo"

struct point {
    size_t index;    /* of the first record after it */
    char label[160]; /* "the start", "checkpoint 2 (tests pass)"...; may hold any bytes */
};

/* text is NULL or "start", a checkpoint's name (the newest of that name) or number, an event's id,
 * or a time. A number that could be both is the checkpoint's; "event:N" and "checkpoint:N" choose.
 */
int point_find(struct audit *audit, const struct audit_run *run, const struct records *records,
               const char *text, struct point *point, struct error *error);

/* Whether a person may give a checkpoint this name. */
bool point_name_is_free(const char *name);
