/* rule_choices.h - rules in the making, for requests that wait or for one row of the history. Runs
 * and hubs write the lines; this chooses patterns, and asks what they would do. */
#pragma once

#include "tui/dashboard/link/send_answers.h"
#include "tui/dashboard/model/rule_preview.h"

struct candidate {
    int64_t serial;              /* of its request; 0 for a row of the history */
    struct string_list patterns; /* narrowest first */
    int first;                   /* the one that step 0 takes */
};

struct proposal {
    enum verdict verdict;
    enum lifetime lifetime;
    char *duration;
    char *reason;
    int step;      /* wider, or below 0 narrower */
    char *pattern; /* typed, in place of those offered */

    struct candidate *candidates;
    size_t count;
    bool sensitive;
    struct string_list warnings;
    struct host *host; /* with row, for a row of the history */
    int64_t row;

    struct batches batches;
    struct effect effect;
    int64_t token;
    size_t awaited; /* replies with lines */
    size_t top;     /* of the sheet */
};

void proposal_add_requests(struct proposal *proposal, const struct inbox *inbox,
                           const struct choice *choice);

/* False if there is no narrower or wider pattern. */
bool proposal_step(struct proposal *proposal, int direction);

/* The first candidate's; NULL if there is none yet. */
const char *proposal_pattern(const struct proposal *proposal);

/* Asks anew what would be saved and what that would do. Replies go to board->proposal. */
void proposal_try(struct board *board, struct proposal *proposal);
void proposal_save(struct board *board, struct proposal *proposal);
void proposal_release(struct proposal *proposal);
