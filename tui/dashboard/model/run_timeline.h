/* run_timeline.h - one run's prompts and steps as its hub has reported them, the rows that they
 * make, and the cursor. It draws nothing. A zeroed one is empty. */
#pragma once

#include "tui/dashboard/link/hub_link.h"
#include "tui/dashboard/model/label.h"
#include "tui/hub/hub.h"

/* One of a step's effects, in words. */
struct step_part {
    char *text;
    enum draw_style style;
};

struct run_step_row {
    int64_t number; /* 0 for what no step accounts for */
    int64_t prompt;
    char *tool;
    char *title;
    char *status;
    int64_t started_ms, ended_ms;
    enum step_rank rank;
    struct step_part *parts;
    size_t part_count;
};

struct run_prompt_row {
    int64_t number;
    int64_t started_ms;
    char *text;
    char *answer;
};

enum timeline_row_type {
    TIMELINE_PROMPT,
    TIMELINE_ANSWER,
    TIMELINE_STEP,
    TIMELINE_PART, /* of a step that stands out; the cursor skips it */
};

struct timeline_row {
    enum timeline_row_type type;
    size_t index; /* into the prompts or the steps */
    size_t part;
    size_t prompt; /* the index of the one above it, plus 1; or 0 */
};

struct run_timeline {
    struct hub_link *link;
    int64_t run;
    char *label;

    struct run_step_row *steps;
    size_t step_count;
    struct run_prompt_row *prompts;
    size_t prompt_count;
    size_t bytes;

    struct timeline_row *rows;
    size_t row_count;
    size_t notable_count;
    struct scroller scroller;
    bool stays; /* else the cursor follows the last row */
    bool only_notable;
    char *search;
    size_t visited; /* the step that run_timeline_next_notable went to last, plus 1; or 0 */

    /* For whoever fetches it. */
    int64_t token;
    bool fetching;
    bool begun; /* the hub knows what has been sent */
    bool loaded;
    int64_t version; /* the link's history_version that it is up to date with */
    int64_t asked_ms, due_ms;
    char *error;
};

struct run_step_row run_step_row_read(const struct hub_link *link, struct json_object *entry);
void run_step_row_release(struct run_step_row *step);

/* The style of a part of that kind. */
enum draw_style run_timeline_part_style(const char *kind);

/* Takes a `timeline` reply. The cursor stays on its row. False if there is no room for more. */
bool run_timeline_take(struct run_timeline *timeline, struct json_object *reply);

/* Makes the rows again, after only_notable has changed. */
void run_timeline_build(struct run_timeline *timeline);

/* NULL if there are no rows. */
const struct timeline_row *run_timeline_row(const struct run_timeline *timeline);

/* The step under the cursor, or NULL. */
const struct run_step_row *run_timeline_step(const struct run_timeline *timeline);

void run_timeline_move(struct run_timeline *timeline, long rows);

/* These go on (direction 1) or back (-1), round the ends, and return false if there is no such
 * row. Notable steps come in order of rank, and then of time. */
bool run_timeline_next_notable(struct run_timeline *timeline, int direction);
bool run_timeline_next_match(struct run_timeline *timeline, int direction);
bool run_timeline_next_prompt(struct run_timeline *timeline, int direction);

void run_timeline_release(struct run_timeline *timeline);
