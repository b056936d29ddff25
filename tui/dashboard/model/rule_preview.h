/* rule_preview.h - what rules would do if they were saved: to the queue, and to the past. */
#pragma once

#include "tui/dashboard/model/state.h"

/* Zeroed, it is empty. */
struct effect {
    struct string_list lines;
    struct string_list warnings;
    char *error;
    size_t waiting; /* that they would settle */

    bool replayed;
    char *replay_error;
    int64_t questions_saved, refusals_passed, work_blocked;
    struct string_list examples; /* of the last two */
};

/* Each adds what a reply of that op holds. */
void effect_add_lines(struct effect *effect, struct json_object *reply);
void effect_add_replay(struct effect *effect, struct json_object *reply);

void effect_describe_past(const struct effect *effect, struct page *page);
void effect_release(struct effect *effect);
