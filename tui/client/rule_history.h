/* rule_history.h - holds rules against what runs have asked. Each run is judged by the files and
 * saved rules of today, with its own options. Results are as in desk.h. */
#pragma once

#include "tui/client/manage_rules.h"

/* A zeroed scope is the whole history of the desk's project. */
struct scope {
    int64_t run; /* that one alone, of whichever project */
    int64_t since_ms;
    bool every_project;
};

/* What further lines would have changed. Gives requests (how many decisions were tried) and the
 * counts questions_saved, now_allowed (past refusals), now_blocked (past work) and now_asked, with
 * a few examples of each: change, kind and target. A run's repeats count once. */
int history_replay(struct desk *desk, const struct scope *scope, const struct string_list *lines,
                   struct json_object **result, struct error *error);

/* Appends to the array the rules that would have saved questions, best first: line, project,
 * questions, answered, missed, learned (by --on-ask allow), evidence (some targets) and warning. */
int history_suggest(struct desk *desk, const struct scope *scope, struct json_object *array,
                    struct error *error);
