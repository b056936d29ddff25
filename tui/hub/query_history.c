/* query_history.c - the hub's operations for pages of events, and missed requests. */
#include "policies/match/shell_unwrap.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/client/missed_requests.h"
#include "tui/hub/hub_query.h"

#include <sys/param.h>

enum {
    MAX_ROWS = 1000,
    MAX_TARGET = 4096,

    MISSED_WINDOW_MS = 24 * 3600 * 1000
};

int hub_query_add_brief(const struct audit_row *row, void *array)
{
    bool command = row->decision && row->request.op == OP_EXEC && row->request.argv.count;
    AUTO_FREE char *folded = command ? shell_unwrap(&row->request.argv) : NULL;
    const char *target = folded ?: row->target ?: "";
    AUTO_FREE char *shown =
        string_format("%.*s%s", MAX_TARGET, target, strlen(target) > MAX_TARGET ? "[...]" : "");
    struct json_object *brief = json_object_new_object();
    json_set_int(brief, "id", row->id);
    json_set_int(brief, "time_ms", row->time_ms);
    json_set_int(brief, "run", row->run);
    json_set_int(brief, "step", row->step);
    json_set_text(brief, "run_name", row->run_name);
    json_set_text(brief, "home", row->home);
    json_set_text(brief, "kind", row->kind);
    json_set_text(brief, "op", row->op);
    json_set_text(brief, "target", shown);
    json_set_text(brief, "verdict", row->decision ? verdict_name(row->verdict) : NULL);
    json_set_text(brief, "by", row->decision ? decided_by_name(row->by) : NULL);
    json_set_text(brief, "origin", row->rule_origin);
    json_set_text(brief, "result", row->result);
    json_set_int(brief, "count", row->count);
    json_set_bool(brief, "sensitive", row->sensitive);
    json_object_array_add(array, brief);
    return 0;
}

static bool names_filter(const char *word, size_t length)
{
    static const char *const names[] = { "run",     "step", "kind",  "op",
                                         "verdict", "by",   "since", "until" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && strncasecmp(names[i], word, length) == 0)
            return word[length] == ':';
    return false;
}

/* Words such as kind:write set filters, and the others are the text to match. */
static int read_filter(const struct hub_query *query, struct audit_filter *filter,
                       struct buffer *match, struct error *error)
{
    AUTO_FREE char *text = json_get_text(query->message, "filter");
    int result = 0;
    for (char *rest = text, *word; result == 0 && (word = strsep(&rest, " "));) {
        size_t length = strcspn(word, ":");
        if (names_filter(word, length)) {
            for (size_t i = 0; i < length; i++)
                word[i] |= 'a' - 'A';
            word[length] = '\0';
            result = audit_filter_set(query->audit, filter, word, word + length + 1, error);
        } else if (*word) {
            buffer_add_format(match, "%s%s", match->length ? " " : "", word);
        }
    }
    filter->match = match->data;
    return result;
}

struct missed_filter {
    struct hash_table ids;
    struct json_object *rows;
    size_t limit;
};

static int add_if_missed(const struct audit_row *row, void *data)
{
    struct missed_filter *missed_filter = data;
    if (hash_table_get(&missed_filter->ids, &row->request_id, sizeof row->request_id))
        hub_query_add_brief(row, missed_filter->rows);
    return json_object_array_length(missed_filter->rows) >= missed_filter->limit;
}

static int list_missed(const struct hub_query *query, struct audit_filter filter,
                       struct json_object *rows, struct error *error)
{
    AUTO_JSON struct json_object *missed = NULL;
    struct missed_filter missed_filter = { .rows = rows, .limit = filter.limit };
    int result = missed_requests_list(NULL, -1, &missed, error);
    if (result < 0 || !json_object_array_length(missed))
        return result;
    for (size_t i = 0; i < json_object_array_length(missed); i++) {
        int64_t id = json_get_int(json_object_array_get_idx(missed, i), "id");
        hash_table_put(&missed_filter.ids, &id, sizeof id, rows);
    }
    filter.asked = filter.decisions = true;
    filter.limit = 0;
    result = audit_query(query->audit, &filter, add_if_missed, &missed_filter, error);
    hash_table_release(&missed_filter.ids, NULL);
    return MIN(result, 0);
}

int query_history(const struct hub_query *query, struct error *error)
{
    bool newer = json_get_bool(query->message, "newer");
    int64_t beyond = json_get_int(query->message, "beyond");
    int64_t limit = json_get_int(query->message, "limit");
    AUTO_BUFFER struct buffer match = { 0 };
    struct audit_filter filter = {
        .after_id = newer ? beyond : 0,
        .before_id = newer ? 0 : beyond,
        .backwards = !newer,
        .limit = limit > 0 && limit < MAX_ROWS ? (size_t)limit : MAX_ROWS,
    };
    int result = read_filter(query, &filter, &match, error);
    if (result < 0)
        return result;
    /* A filter that names reads includes the routine ones. */
    filter.notable = !json_get_bool(query->message, "routine") && !(filter.kinds & 1U << KIND_READ);
    struct json_object *rows = hub_query_add_array(query, "rows");
    if (json_get_bool(query->message, "missed"))
        return list_missed(query, filter, rows, error);
    return audit_query(query->audit, &filter, hub_query_add_brief, rows, error);
}

static int add_whole(const struct audit_row *row, void *reply)
{
    json_object_object_add(reply, "row", audit_row_json(row));
    return 0;
}

int query_row(const struct hub_query *query, struct error *error)
{
    return audit_query_id(query->audit, json_get_int(query->message, "id"), add_whole, query->reply,
                          error);
}

static int stop_at_first(const struct audit_row *row, void *data)
{
    return 1;
}

int query_count_missed(const struct hub_query *query, struct error *error)
{
    struct audit_filter unanswered = {
        .decisions = true,
        .asked = true,
        .deciders = 1U << BY_TIMEOUT | 1U << BY_WITHDRAWN,
        .since_ms = clock_wall_ms() - MISSED_WINDOW_MS,
        .backwards = true,
    };
    AUTO_JSON struct json_object *missed = NULL;
    int result = audit_query(query->audit, &unanswered, stop_at_first, NULL, error);
    if (result <= 0 || (result = missed_requests_list(NULL, -1, &missed, error)) < 0)
        return result;
    int64_t count = 0;
    for (size_t i = 0; i < json_object_array_length(missed); i++) {
        struct json_object *request = json_object_array_get_idx(missed, i);
        count += !text_equal(json_get_name(request, "by"), decided_by_name(BY_UNATTENDED)) &&
                 json_get_int(request, "asked_ms") >= unanswered.since_ms;
    }
    json_set_int(query->reply, "count", count);
    return 0;
}

int query_missed_batch(const struct hub_query *query, struct error *error)
{
    return missed_requests_batch(NULL, query->reply, error);
}

/* `ids` are those that the person was shown, with spaces between them. */
int query_allow_missed(const struct hub_query *query, struct error *error)
{
    AUTO_FREE char *ids = json_get_text(query->message, "ids");
    struct json_object *rules = hub_query_add_array(query, "rules");
    struct saved_rule rule = { .lifetime = FOR_PROJECT, .who = query->who };
    for (char *rest = ids, *word; (word = strsep(&rest, " "));) {
        struct json_object *saved = NULL;
        int64_t id;
        int result =
            number_parse(word, 1, INT64_MAX, &id)
                ? missed_requests_answer(id, VERDICT_ALLOW, false, NULL, rule, &saved, error)
                : -ESTALE;
        if (result == -ESTALE)
            return error_message(error, ESTALE, "request %.20s was not missed", word);
        if (result < 0)
            return result;
        json_object_array_add(rules, saved);
    }
    return 0;
}
