/* rule_history.h - tests rules against the recorded decisions, for `rules replay` and `rules
 * suggest`. Each past run is judged by today's policy files and saved rules, plus the options that
 * it was started with. Results are JSON, and the caller releases them. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/audit_run.h"
#include "tui/client/manage_rules.h"

/* Zeroed, it is the whole history of the manager's project. */
struct history_scope {
    int64_t run; /* that one alone, of whichever project */
    int64_t since_ms;
    bool every_project;
};

/* What extra policy lines would have changed. The result has `requests` (how many decisions were
 * tried), the counts questions_saved, now_allowed (past refusals), now_blocked (past work) and
 * now_asked, and a few examples of each: change, kind and target. Repeats within a run count
 * once. */
int rule_history_replay(struct rule_manager *manager, const struct history_scope *scope,
                        const struct string_list *lines, struct json_object **result,
                        struct error *error);

/* Appends to the array the rules that would have saved questions, best first: line, project,
 * questions, answered, missed, learned (by --on-ask allow), evidence (some targets) and warning. */
int rule_history_suggest(struct rule_manager *manager, const struct history_scope *scope,
                         struct json_object *array, struct error *error);

/* Adds the profiles that the run had, and those of its own lines that affect verdicts. */
void rule_history_add_run_options(const struct audit_run *run, struct rule_sources *sources);

/* A copy of the row's request, with the recorded command as its actor. The caller frees it with
 * request_free. */
struct request *rule_history_request(const struct audit_row *row);

/* Decides that request. */
struct decision rule_history_decide(const struct policy *policy, const struct audit_row *row);
