/* rule_choices.h - the state behind the rule editor: the pattern and lifetime chosen for some
 * waiting requests or one history row, and a preview of their effect. The dashboard only picks
 * patterns. Supervisors and hubs turn them into policy lines. */
#pragma once

#include "tui/dashboard/answers/send_answers.h"

/* What the rules would do to the queue, and would have done in the past. Zeroed, it is empty. */
struct rule_preview {
    struct string_list lines;
    struct string_list warnings;
    char *error;
    size_t waiting; /* requests that the lines would answer now */

    bool replayed;
    char *replay_error;
    int64_t questions_saved, refusals_passed, work_blocked;
    struct string_list examples; /* of refusals passed and work blocked */
};

/* Adds the figures of a `replay` reply. */
void rule_preview_add_replay(struct rule_preview *preview, struct json_object *reply);

void rule_preview_describe_replay(const struct rule_preview *preview, struct page *page);
void rule_preview_release(struct rule_preview *preview);

/* The patterns that are offered for one request. */
struct pattern_offer {
    int64_t serial;              /* of its request; 0 for a row of the history */
    struct string_list patterns; /* narrowest first */
    int first;                   /* the one that step 0 takes */
};

struct rule_choices {
    enum verdict verdict;
    bool masked;
    enum lifetime lifetime;
    char *duration;
    char *reason;
    int step;      /* how many patterns wider than the first; negative for narrower */
    char *pattern; /* typed, in place of those offered */

    struct pattern_offer *offers;
    size_t count;
    bool sensitive;
    struct string_list warnings;
    struct hub_link *link; /* with row, for a row of the history */
    int64_t row;

    struct run_batches batches;
    struct rule_preview preview;
    int64_t token;
    size_t awaited; /* `try` replies still to come */
    size_t top;     /* the editor's scroll position */
};

void rule_choices_add_requests(struct rule_choices *choices, const struct request_list *requests,
                               const struct selection *selection);

/* False if there is no narrower or wider pattern. */
bool rule_choices_step(struct rule_choices *choices, int direction);

/* The first candidate's; NULL if there is none yet. */
const char *rule_choices_pattern(const struct rule_choices *choices);

/* Refreshes the preview. Each run is asked for its lines (`try`), then for the waiting requests
 * that they cover (`covers`), and the hub replays the history with them (`replay`). Replies go to
 * dashboard->choices, unless the choices have changed since. */
void rule_choices_try(struct dashboard *dashboard, struct rule_choices *choices);
void rule_choices_save(struct dashboard *dashboard, struct rule_choices *choices);
void rule_choices_release(struct rule_choices *choices);
