/* review_keys.h - keys that look into the run or step under the cursor, live or ended, or take it
 * back. */
#pragma once

#include "tui/dashboard/model/state.h"

/* Its label is valid until the next key or event. */
struct review_subject {
    struct hub_link *link; /* NULL if there is none */
    int64_t run;
    int64_t step; /* 0 for the whole run */
    const char *label;
};

/* "web", or "Step 12 of web". The caller frees it. */
char *review_subject_name(struct review_subject subject);

/* The run or step under the cursor of the view in front. */
struct review_subject review_keys_subject(struct dashboard *dashboard);

void review_keys_diff(struct dashboard *dashboard);
void review_keys_report(struct dashboard *dashboard);
void review_keys_events(struct dashboard *dashboard);
void review_keys_undo(struct dashboard *dashboard);

/* Adds the text of a `report` or `try_undo` reply. */
void review_keys_add_output(struct page *page, struct json_object *reply);

#define REVIEW_ACTIONS(diff, undo, report)                                                          \
    { { 'v' }, "v", diff, "view what the run, or the step, has changed", review_keys_diff, NULL },  \
        { { 'U' },          "U", undo, "undo the run, or the step; shows what that would do first", \
          review_keys_undo, NULL },                                                                 \
    {                                                                                               \
        { 'r' }, "r", report, "the run's report", review_keys_report, NULL                          \
    }
