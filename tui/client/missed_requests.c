#include "tui/client/missed_requests.h"

#include "audit/query/query.h"
#include "audit/store/audit_run.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/control/rule_draft.h"
#include "tui/client/last_run.h"
#include "tui/client/request_warnings.h"
#include "tui/client/rule_history.h"

#include <inttypes.h>

enum { MAX_ROWS = 10000 };

static const struct audit_filter unanswered = {
    .decisions = true,
    .asked = true,
    .verdicts = 1U << VERDICT_DENY,
    .deciders = 1U << BY_TIMEOUT | 1U << BY_UNATTENDED | 1U << BY_WITHDRAWN,
    .backwards = true,
    .limit = MAX_ROWS,
};

/* The rules that a past run would have if it were started again now. */
struct current_rules {
    struct audit_run *run;
    struct project project;
    struct rule_sources sources;
    struct rulebook *rulebook;
    struct policy *policy;
    struct request_warnings warnings;
};

static void current_rules_release(struct current_rules *current)
{
    if (current->policy)
        policy_unref(current->policy);
    if (current->rulebook)
        rulebook_close(current->rulebook);
    request_warnings_release(&current->warnings);
    string_list_release(&current->sources.profiles);
    string_list_release(&current->sources.lines);
    project_release(&current->project);
    audit_run_free(current->run);
    *current = (struct current_rules){ 0 };
}

static int current_rules_open(struct current_rules *current, struct audit *audit, int64_t run,
                              struct error *error)
{
    AUTO_FREE char *id = string_format("%" PRId64, run);
    int result = audit_run_find(audit, id, &current->run, error);
    if (result < 0)
        return result;
    /* A run's worktree may be gone, but not its project. */
    const char *workspace = current->run->workspace;
    result = project_find(access(workspace, F_OK) == 0 ? workspace : current->run->project,
                          &current->project, error);
    if (result < 0)
        return result;
    AUTO_STRINGS struct string_list warnings = { 0 };
    int64_t expires_ms;
    current->sources.project = &current->project;
    rule_history_add_run_options(current->run, &current->sources);
    result = rulebook_open(&current->sources, audit, &current->rulebook, &warnings, error);
    if (result < 0)
        return result;
    result = rulebook_policy(current->rulebook, audit, run, &current->policy, &expires_ms, error);
    if (result == 0)
        request_warnings_open(&current->warnings, current->rulebook, current->policy);
    return result;
}

struct missed_listing {
    struct audit *audit;
    struct current_rules current;
    int64_t run; /* the one that `current` was loaded for */
    struct hash_table seen;
    struct json_object *requests;
};

static struct json_object *describe_row(const struct audit_row *row, struct current_rules *current)
{
    const struct policy *policy = current->policy;
    struct error ignored;
    struct rule_draft draft = { row->request_id, rule_history_request(row),
                                .sensitive = row->sensitive };
    if (policy && !row->redacted) {
        rule_draft_widen(&draft, policy, current->run);
        rule_draft_write(&draft, policy, VERDICT_ALLOW, NULL, &ignored);
    }
    struct json_object *request = json_object_new_object();
    json_set_int(request, "id", row->request_id);
    json_set_int(request, "run", row->run);
    json_set_text(request, "run_name", row->run_name);
    json_set_text(request, "project", row->project);
    json_set_text(request, "kind", row->kind);
    json_set_text(request, "op", row->op);
    json_set_text(request, "target", row->target);
    json_set_text(request, "address", row->request.address);
    json_set_int(request, "pid", row->pid);
    json_set_int(request, "count", 0);
    json_set_bool(request, "sensitive", row->sensitive);
    json_set_text(request, "suggestion", draft.line);
    request_warnings_set(&current->warnings, draft.request, request);
    json_set_text(request, "by", decided_by_name(row->by));
    json_set_int(request, "asked_ms", row->time_ms - row->waited_ms);
    rule_draft_release(&draft);
    return request;
}

static int add_row(const struct audit_row *row, void *data)
{
    struct missed_listing *listing = data;
    struct error ignored;
    if (listing->run != row->run) {
        listing->run = row->run;
        current_rules_release(&listing->current);
        current_rules_open(&listing->current, listing->audit, row->run, &ignored);
    }
    const struct policy *policy = listing->current.policy;
    struct decision now = policy ? rule_history_decide(policy, row) : (struct decision){ 0 };
    if (now.rule && now.rule->id && now.verdict != VERDICT_ASK)
        return 0;
    AUTO_FREE char *key = string_format("%s %s\n%s", row->kind, row->project, row->target);
    struct json_object *request = hash_table_get(&listing->seen, key, strlen(key));
    if (!request) {
        request = describe_row(row, &listing->current);
        hash_table_put(&listing->seen, key, strlen(key), request);
        json_object_array_add(listing->requests, request);
    }
    /* Only the first of a run's repeats has an id. */
    if (!json_get_int(request, "id"))
        json_set_int(request, "id", row->request_id);
    json_set_int(request, "count", json_get_int(request, "count") + row->count);
    return 0;
}

int missed_requests_list(const char *run, int kind, struct json_object **requests,
                         struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    struct audit_filter filter = unanswered;
    filter.kinds = kind < 0 ? 0 : 1U << kind;
    int result = audit_open(&audit, error);
    if (result == 0 && run)
        result = last_run_filter_set(audit, &filter, "run", run, error);
    if (result < 0)
        return result;
    AUTO_JSON struct json_object *newest_first = json_object_new_array();
    struct missed_listing listing = { .audit = audit, .requests = newest_first };
    result = audit_query(audit, &filter, add_row, &listing, error);
    current_rules_release(&listing.current);
    hash_table_release(&listing.seen, NULL);
    *requests = json_object_new_array();
    for (size_t i = json_object_array_length(newest_first); i-- > 0;) {
        struct json_object *request = json_object_array_get_idx(newest_first, i);
        if (json_get_int(request, "id"))
            json_object_array_add(*requests, json_object_get(request));
    }
    return result;
}

static char *why_left_out(struct json_object *request)
{
    if (json_get_bool(request, "sensitive"))
        return string_copy("it is sensitive");
    /* Its rule reads like that of any other write, which would hide what the run was about to do.
     */
    if (text_equal(json_get_name(request, "op"), op_name(OP_DELETE)))
        return string_copy("the next run could then delete it");
    if (!json_get(request, "suggestion", json_type_string))
        return string_copy("no rule can be made of it");
    return json_get_text(request, "warning");
}

static void sort_into_batch(struct json_object *request, struct hash_table *by_rule,
                            struct json_object *batch)
{
    AUTO_FREE char *why = why_left_out(request);
    if (why) {
        AUTO_FREE char *target = json_get_text(request, "target");
        AUTO_FREE char *line =
            string_format("%s %s: %s", json_get_name(request, "op"), target, why);
        json_set_text(request, "left_out", line);
        json_object_array_add(json_get(batch, "left_out", json_type_array),
                              json_object_get(request));
        return;
    }
    AUTO_FREE char *project = json_get_text(request, "project");
    AUTO_FREE char *rule = json_get_text(request, "suggestion");
    AUTO_FREE char *key = string_format("%s\n%s", project, rule);
    struct json_object *first = hash_table_get(by_rule, key, strlen(key));
    if (first) {
        json_set_int(first, "count", json_get_int(first, "count") + json_get_int(request, "count"));
        return;
    }
    hash_table_put(by_rule, key, strlen(key), request);
    json_object_array_add(json_get(batch, "offered", json_type_array), json_object_get(request));
}

int missed_requests_batch(const char *run, struct json_object *batch, struct error *error)
{
    AUTO_JSON struct json_object *requests = NULL;
    struct hash_table by_rule = { 0 };
    int result = missed_requests_list(run, -1, &requests, error);
    json_object_object_add(batch, "offered", json_object_new_array());
    json_object_object_add(batch, "left_out", json_object_new_array());
    for (size_t i = 0; result == 0 && i < json_object_array_length(requests); i++)
        sort_into_batch(json_object_array_get_idx(requests, i), &by_rule, batch);
    hash_table_release(&by_rule, NULL);
    return result;
}

struct missed_search {
    struct rule_draft draft;
    int64_t run;
    bool redacted;
};

static int match_row(const struct audit_row *row, void *data)
{
    struct missed_search *search = data;
    if (row->request_id != search->draft.id)
        return 0;
    search->draft.request = rule_history_request(row);
    search->draft.sensitive = row->sensitive;
    search->run = row->run;
    search->redacted = row->redacted;
    return 1;
}

static int find_missed(struct audit *audit, struct missed_search *search, enum lifetime lifetime,
                       struct error *error)
{
    int64_t id = search->draft.id;
    int result = audit_query(audit, &unanswered, match_row, search, error);
    if (result <= 0)
        return result ?: -ESTALE;
    if (lifetime == FOR_ONCE)
        return error_message(error, EINVAL,
                             "request %" PRId64 " is no longer waiting, and was refused; "
                             "--for project saves a rule for the next time",
                             id);
    if (search->redacted)
        return error_message(error, EINVAL,
                             "a secret was taken out of request %" PRId64
                             " before it was recorded; "
                             "write its rule with 'gatehouse rules add'",
                             id);
    return 0;
}

static int check_draft(const struct rule_draft *draft, struct current_rules *current,
                       struct audit *audit, enum verdict verdict, struct error *error)
{
    AUTO_STRINGS struct string_list lines = { 0 };
    AUTO_POLICY struct policy *with_line = NULL;
    string_list_add(&lines, draft->line);
    int result = rulebook_check(current->rulebook, audit, draft->line, NULL, error);
    if (result == 0)
        result = rulebook_policy_with(current->rulebook, audit, current->run->id, &lines,
                                      &with_line, error);
    return result < 0 ? result : rule_draft_check(draft, with_line, verdict, error);
}

int missed_requests_answer(int64_t id, enum verdict verdict, bool masked, const char *pattern,
                           struct saved_rule rule, struct json_object **saved, struct error *error)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO(current_rules_release) struct current_rules current = { 0 };
    struct missed_search search = { .draft.id = id };
    int result = audit_open(&audit, error);
    if (result == 0)
        result = find_missed(audit, &search, rule.lifetime, error);
    AUTO(rule_draft_release) struct rule_draft draft = search.draft;
    if (result == 0)
        result = current_rules_open(&current, audit, search.run, error);
    if (result == 0 && rule.lifetime == FOR_RUN && !text_equal(current.run->state, "running"))
        result = error_message(error, EINVAL, "the run of request %" PRId64 " has ended", id);
    if (result == 0)
        rule_draft_widen(&draft, current.policy, current.run);
    if (result == 0 && masked)
        result = rule_draft_mask(&draft, verdict, error);
    if (result == 0)
        result = rule_draft_write(&draft, current.policy, verdict, pattern, error);
    if (result == 0)
        result = check_draft(&draft, &current, audit, verdict, error);
    if (result < 0)
        return result;
    rule.line = draft.line;
    return rule_draft_save(audit, current.run, rule, saved, error);
}
