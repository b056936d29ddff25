/* query_changes.c - the hub's operations that save a rule, from a history row or a line, or remove
 * one. */
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/control/rule_draft.h"
#include "tui/client/request_warnings.h"
#include "tui/client/rule_history.h"
#include "tui/hub/hub_query.h"

/* What is needed to make a rule from a history row. */
struct row_rule {
    struct audit_row *row;
    struct audit_run *run;
    struct rule_manager manager;
    struct rule_draft draft;
    struct saved_rule rule;
};

static void row_rule_release(struct row_rule *row_rule)
{
    rule_draft_release(&row_rule->draft);
    manage_rules_release(&row_rule->manager);
    audit_run_free(row_rule->run);
    if (row_rule->row)
        audit_row_free(row_rule->row);
}

static int keep_row(const struct audit_row *row, void *kept)
{
    *(struct audit_row **)kept = audit_row_copy(row);
    return 0;
}

static int find_row(const struct hub_query *query, struct row_rule *row_rule, struct error *error)
{
    int result = audit_query_id(query->audit, json_get_int(query->message, "id"), keep_row,
                                &row_rule->row, error);
    if (result < 0)
        return result;
    if (!row_rule->row->decision)
        return error_message(error, EINVAL, "only a decision can become a rule");
    if (row_rule->row->redacted)
        return error_message(error, EINVAL,
                             "a secret was taken out of it, so write its rule by hand");
    result = hub_query_find_run(query, row_rule->row->run, &row_rule->run, error);
    return result < 0 ? result
                      : hub_query_open_rules(query, row_rule->row->run, &row_rule->manager, error);
}

static int read_lifetime(const struct hub_query *query, struct row_rule *row_rule,
                         struct error *error)
{
    struct saved_rule *rule = &row_rule->rule;
    int64_t duration_ms = 0;
    if (!lifetime_parse(json_get_name(query->message, "for") ?: "project", &rule->lifetime,
                        &duration_ms) ||
        rule->lifetime == FOR_ONCE)
        return error_message(error, EINVAL,
                             "a rule is for a run, the project, always or a duration");
    if (rule->lifetime == FOR_RUN && !text_equal(row_rule->run->state, "running"))
        return error_message(error, EINVAL, "that run has ended");
    rule->expires_ms = rule->lifetime == FOR_DURATION ? clock_wall_ms() + duration_ms : 0;
    return 0;
}

static void offer_patterns(const struct hub_query *query, const struct rulebook *rulebook,
                           const struct policy *policy, const struct rule_draft *draft)
{
    AUTO_STRINGS struct string_list patterns = { 0 };
    size_t suggested = policy_patterns(policy, draft->request, draft->sensitive, &patterns);
    json_set_strings(query->reply, "patterns", &patterns);
    json_set_int(query->reply, "suggested", (int64_t)suggested);
    json_set_bool(query->reply, "sensitive", draft->sensitive);
    AUTO_REQUEST_WARNINGS struct request_warnings warnings = { 0 };
    request_warnings_open(&warnings, rulebook, policy);
    request_warnings_set(&warnings, draft->request, query->reply);
}

static int write_line(const struct hub_query *query, struct row_rule *row_rule,
                      struct rulebook *rulebook, struct error *error)
{
    const struct audit_row *row = row_rule->row;
    int verdict = verdict_parse(json_get_name(query->message, "verdict"));
    if (verdict != VERDICT_ALLOW && verdict != VERDICT_DENY)
        return error_message(error, EINVAL, "the verdict is allow or deny");
    AUTO_POLICY struct policy *now = NULL;
    int result = rulebook_policy(rulebook, query->audit, row->run, &now, NULL, error);
    if (result < 0)
        return result;
    struct rule_draft *draft = &row_rule->draft;
    draft->id = row->request_id ?: row->id;
    draft->request = rule_history_request(row);
    draft->sensitive = row->sensitive || row->secret || rule_history_decide(now, row).sensitive;
    rule_draft_widen(draft, now, row_rule->run);
    offer_patterns(query, rulebook, now, draft);
    AUTO_FREE char *pattern = json_get_text(query->message, "pattern");
    if ((result = rule_draft_write(draft, now, (enum verdict)verdict, pattern, error)) < 0)
        return result;
    AUTO_POLICY struct policy *with_line = NULL;
    AUTO_STRINGS struct string_list lines = { 0 };
    string_list_add(&lines, draft->line);
    json_set_strings(query->reply, "lines", &lines);
    json_set_int(query->reply, "run", row->run);
    result = rulebook_policy_with(rulebook, query->audit, row->run, &lines, &with_line, error);
    return result < 0 ? result : rule_draft_check(draft, with_line, (enum verdict)verdict, error);
}

static int convert(const struct hub_query *query, struct row_rule *row_rule, struct error *error)
{
    AUTO_RULEBOOK struct rulebook *rulebook = NULL;
    int result = find_row(query, row_rule, error);
    if (result == 0)
        result = read_lifetime(query, row_rule, error);
    if (result == 0)
        result = rulebook_open(&row_rule->manager.sources, query->audit, &rulebook, NULL, error);
    return result < 0 ? result : write_line(query, row_rule, rulebook, error);
}

int query_try_row(const struct hub_query *query, struct error *error)
{
    AUTO(row_rule_release) struct row_rule row_rule = { 0 };
    return convert(query, &row_rule, error);
}

int query_save_row(const struct hub_query *query, struct error *error)
{
    AUTO(row_rule_release) struct row_rule row_rule = { 0 };
    AUTO_FREE char *reason = json_get_text(query->message, "reason");
    int result = convert(query, &row_rule, error);
    if (result < 0)
        return result;
    struct json_object *saved = NULL;
    row_rule.rule.line = row_rule.draft.line;
    row_rule.rule.reason = reason;
    row_rule.rule.who = query->who;
    result = rule_draft_save(query->audit, row_rule.run, row_rule.rule, &saved, error);
    json_object_array_add(hub_query_add_array(query, "rules"), saved);
    return result;
}

int query_add_rule(const struct hub_query *query, struct error *error)
{
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    AUTO_STRINGS struct string_list warnings = { 0 };
    AUTO_FREE char *line = json_get_text(query->message, "line");
    struct saved_rule rule = {
        .line = line ?: "",
        .lifetime = FOR_PROJECT,
        .origin = json_get_bool(query->message, "suggested") ? "suggested" : "added",
        .who = query->who,
    };
    int result = hub_query_open_rules(query, json_get_int(query->message, "run"), &manager, error);
    if (result < 0 || (result = manage_rules_add(&manager, &rule, &warnings, error)) < 0)
        return result;
    struct json_object *saved = json_object_new_object();
    json_set_int(saved, "id", rule.id);
    json_set_text(saved, "line", rule.line);
    json_set_bool(saved, "new", result == 0);
    json_object_array_add(hub_query_add_array(query, "rules"), saved);
    json_set_text(query->reply, "warning", warnings.count ? warnings.items[0] : NULL);
    return 0;
}

static int name_rule(const struct saved_rule *rule, void *data)
{
    const struct hub_query *query = data;
    if (rule->id != json_get_int(query->message, "id"))
        return 0;
    AUTO_FREE char *line = string_copy(rule->line);
    redact_hash_strip(line);
    json_set_text(query->reply, "line", line);
    return 1;
}

int query_remove_rule(const struct hub_query *query, struct error *error)
{
    int result = saved_each(query->audit, NULL, -1, name_rule, (void *)query, error);
    if (result < 0)
        return result;
    return saved_remove(query->audit, json_get_int(query->message, "id"), query->who, error);
}
