/* Changing the saved rules: from a row of the history, from a line, and taking one back. */
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/control/rule_draft.h"
#include "tui/hub/hub_query.h"

/* A row of the history on its way to being a rule. */
struct conversion {
    struct audit_row *row;
    struct audit_run *run;
    struct desk desk;
    struct draft draft;
    struct saved_rule rule;
};

static void conversion_release(struct conversion *conversion)
{
    draft_release(&conversion->draft);
    desk_release(&conversion->desk);
    audit_run_free(conversion->run);
    if (conversion->row)
        audit_row_free(conversion->row);
}

static int keep_row(const struct audit_row *row, void *kept)
{
    *(struct audit_row **)kept = audit_row_copy(row);
    return 0;
}

static int find_row(const struct query *query, struct conversion *conversion, struct error *error)
{
    int result = audit_query_id(query->audit, json_get_int(query->message, "id"), keep_row,
                                &conversion->row, error);
    if (result < 0)
        return result;
    if (!conversion->row->decision)
        return error_message(error, EINVAL, "only a decision can become a rule");
    if (conversion->row->redacted)
        return error_message(error, EINVAL,
                             "a secret was taken out of it, so write its rule by hand");
    result = query_find_run(query, conversion->row->run, &conversion->run, error);
    return result < 0 ? result
                      : query_open_desk(query, conversion->row->run, &conversion->desk, error);
}

static int read_lifetime(const struct query *query, struct conversion *conversion,
                         struct error *error)
{
    struct saved_rule *rule = &conversion->rule;
    int64_t duration_ms = 0;
    if (!lifetime_parse(json_get_name(query->message, "for") ?: "project", &rule->lifetime,
                        &duration_ms) ||
        rule->lifetime == FOR_ONCE)
        return error_message(error, EINVAL,
                             "a rule is for a run, the project, always or a duration");
    if (rule->lifetime == FOR_RUN && !text_equal(conversion->run->state, "running"))
        return error_message(error, EINVAL, "that run has ended");
    rule->expires_ms = rule->lifetime == FOR_DURATION ? clock_wall_ms() + duration_ms : 0;
    return 0;
}

static void offer_patterns(const struct query *query, const struct policy *policy,
                           const struct draft *draft)
{
    AUTO_STRINGS struct string_list patterns = { 0 };
    size_t suggested = policy_patterns(policy, draft->request, draft->sensitive, &patterns);
    json_set_strings(query->reply, "patterns", &patterns);
    json_set_int(query->reply, "suggested", (int64_t)suggested);
    json_set_bool(query->reply, "sensitive", draft->sensitive);
    json_set_text(query->reply, "warning", policy_warning(draft->request));
}

static int write_line(const struct query *query, struct conversion *conversion,
                      struct rulebook *book, struct error *error)
{
    const struct audit_row *row = conversion->row;
    int verdict = verdict_parse(json_get_name(query->message, "verdict"));
    if (verdict != VERDICT_ALLOW && verdict != VERDICT_DENY)
        return error_message(error, EINVAL, "the verdict is allow or deny");
    AUTO_POLICY struct policy *now = NULL;
    int result = rulebook_policy(book, query->audit, row->run, &now, NULL, error);
    if (result < 0)
        return result;
    struct draft *draft = &conversion->draft;
    draft->id = row->request_id ?: row->id;
    draft->request = request_copy(&row->request);
    draft->sensitive = row->sensitive || row->secret || policy_decide(now, &row->request).sensitive;
    offer_patterns(query, now, draft);
    AUTO_FREE char *pattern = json_get_text(query->message, "pattern");
    if ((result = draft_write(draft, now, (enum verdict)verdict, pattern, error)) < 0)
        return result;
    AUTO_POLICY struct policy *with_line = NULL;
    AUTO_STRINGS struct string_list lines = { 0 };
    string_list_add(&lines, draft->line);
    json_set_strings(query->reply, "lines", &lines);
    json_set_int(query->reply, "run", row->run);
    result = rulebook_policy_with(book, query->audit, row->run, &lines, &with_line, error);
    return result < 0 ? result : draft_check(draft, with_line, (enum verdict)verdict, error);
}

static int convert(const struct query *query, struct conversion *conversion, struct error *error)
{
    AUTO_RULEBOOK struct rulebook *book = NULL;
    int result = find_row(query, conversion, error);
    if (result == 0)
        result = read_lifetime(query, conversion, error);
    if (result == 0)
        result = rulebook_open(&conversion->desk.sources, query->audit, &book, NULL, error);
    return result < 0 ? result : write_line(query, conversion, book, error);
}

int query_try_row(const struct query *query, struct error *error)
{
    AUTO(conversion_release) struct conversion conversion = { 0 };
    return convert(query, &conversion, error);
}

int query_save_row(const struct query *query, struct error *error)
{
    AUTO(conversion_release) struct conversion conversion = { 0 };
    AUTO_FREE char *reason = json_get_text(query->message, "reason");
    int result = convert(query, &conversion, error);
    if (result < 0)
        return result;
    struct json_object *saved = NULL;
    conversion.rule.line = conversion.draft.line;
    conversion.rule.reason = reason;
    conversion.rule.who = query->who;
    result = draft_save(query->audit, conversion.run, conversion.rule, &saved, error);
    json_object_array_add(query_list(query, "rules"), saved);
    return result;
}

int query_add_rule(const struct query *query, struct error *error)
{
    AUTO_DESK struct desk desk = { 0 };
    AUTO_STRINGS struct string_list warnings = { 0 };
    AUTO_FREE char *line = json_get_text(query->message, "line");
    struct saved_rule rule = {
        .line = line ?: "",
        .lifetime = FOR_PROJECT,
        .origin = json_get_bool(query->message, "suggested") ? "suggested" : "added",
        .who = query->who,
    };
    int result = query_open_desk(query, json_get_int(query->message, "run"), &desk, error);
    if (result < 0 || (result = desk_add(&desk, &rule, &warnings, error)) < 0)
        return result;
    struct json_object *saved = json_object_new_object();
    json_set_int(saved, "id", rule.id);
    json_set_text(saved, "line", rule.line);
    json_set_bool(saved, "new", result == 0);
    json_object_array_add(query_list(query, "rules"), saved);
    json_set_text(query->reply, "warning", warnings.count ? warnings.items[0] : NULL);
    return 0;
}

static int name_rule(const struct saved_rule *rule, void *data)
{
    const struct query *query = data;
    if (rule->id != json_get_int(query->message, "id"))
        return 0;
    AUTO_FREE char *line = string_copy(rule->line);
    redact_unseal(line);
    json_set_text(query->reply, "line", line);
    return 1;
}

int query_remove_rule(const struct query *query, struct error *error)
{
    int result = saved_each(query->audit, NULL, -1, name_rule, (void *)query, error);
    if (result < 0)
        return result;
    return saved_remove(query->audit, json_get_int(query->message, "id"), query->who, error);
}
