/* work_review.h - what a person needs to know to merge or drop a run's work: what it was asked,
 * what it said, what went wrong, and what would change. Call from the thread that is using the
 * connection. */
#pragma once

#include "tui/work/work.h"

/* The object that `review --json` prints for the run with that id; the caller releases it. Work
 * that cannot be examined gives one with an `error`. Without work that waits, which may be NULL,
 * the changes are those in the run's journal. */
struct json_object *work_review_make(struct audit *audit, int64_t id, struct work *work,
                                     const struct work_view *view);

enum {
    REVIEW_WHOLE = 1, /* with all of each list, and the patches that it has */
    REVIEW_COLOR = 2,
};

/* Appends that object as lines that are safe on a terminal; in review_text.c. Unless it is whole,
 * text is cut to about so many columns. */
void work_review_text(struct json_object *review, unsigned flags, size_t columns,
                      struct buffer *out);
