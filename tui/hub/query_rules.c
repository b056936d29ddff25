/* query_rules.c - the hub's read-only operations on rules: list, suggest, replay and explain. */
#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/client/rule_history.h"
#include "tui/hub/hub_query.h"

#include <inttypes.h>

static int open_rules(const struct hub_query *query, struct rule_manager *manager,
                      struct error *error)
{
    return hub_query_open_rules(query, json_get_int(query->message, "run"), manager, error);
}

static void add_to_note(struct buffer *note, const char *label, struct json_object *object,
                        const char *key)
{
    AUTO_FREE char *text = json_get_text(object, key);
    AUTO_FREE char *safe = text ? text_safe(text) : NULL;
    if (safe)
        buffer_add_format(note, "%s%s\n", label, safe);
}

static void annotate_rule(struct json_object *rule)
{
    AUTO_BUFFER struct buffer note = { 0 };
    int64_t id = json_get_int(rule, "id");
    if (!id)
        return;
    add_to_note(&note, "how: ", rule, "origin");
    add_to_note(&note, "reason: ", rule, "reason");
    add_to_note(&note, "until: ", rule, "expires");
    AUTO_FREE char *origin = string_format("#%" PRId64 " %s", id, json_get_name(rule, "for"));
    json_set_text(rule, "origin", origin);
    json_set_text(rule, "note", note.data);
}

int query_rules(const struct hub_query *query, struct error *error)
{
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    int result = open_rules(query, &manager, error);
    if (result < 0)
        return result;
    struct json_object *rules = hub_query_add_array(query, "rules");
    result = manage_rules_list(&manager, LIST_SHIPPED, rules, error);
    for (size_t i = 0; i < json_object_array_length(rules); i++)
        annotate_rule(json_object_array_get_idx(rules, i));
    AUTO_FREE char *project = path_abbreviate(manager.project.root, manager.project.home);
    json_set_text(query->reply, "project", manager.has_project ? project : NULL);
    return result;
}

static void annotate_suggestion(struct json_object *rule)
{
    AUTO_BUFFER struct buffer note = { 0 };
    AUTO_STRINGS struct string_list targets = { 0 };
    buffer_add_format(&note, "%" PRId64 " answered, %" PRId64 " missed, %" PRId64 " learned\n",
                      json_get_int(rule, "answered"), json_get_int(rule, "missed"),
                      json_get_int(rule, "learned"));
    json_get_strings(rule, "evidence", &targets);
    for (size_t i = 0; i < targets.count; i++) {
        AUTO_FREE char *safe = text_safe(targets.items[i]);
        buffer_add_format(&note, "%s\n", safe);
    }
    add_to_note(&note, "WARNING: ", rule, "warning");
    json_set_text(rule, "note", note.data);
    json_set_int(rule, "hits", json_get_int(rule, "questions"));
}

int query_suggest(const struct hub_query *query, struct error *error)
{
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    struct json_object *rules = hub_query_add_array(query, "rules");
    int result = open_rules(query, &manager, error);
    if (result == 0)
        result = rule_history_suggest(&manager, &(struct history_scope){ 0 }, rules, error);
    for (size_t i = 0; i < json_object_array_length(rules); i++)
        annotate_suggestion(json_object_array_get_idx(rules, i));
    return result;
}

/* Lists examples of what a rule would newly allow, block or ask about, but not of questions
 * saved. */
static void list_examples(const struct hub_query *query, struct json_object *replay,
                          const char *home)
{
    struct json_object *examples = json_get(replay, "examples", json_type_array);
    struct json_object *shown = hub_query_add_array(query, "examples");
    for (size_t i = 0; examples && i < json_object_array_length(examples); i++) {
        struct json_object *example = json_object_array_get_idx(examples, i);
        const char *change = json_get_name(example, "change");
        if (text_equal(change, "questions_saved"))
            continue;
        AUTO_FREE char *target = json_get_text(example, "target");
        AUTO_FREE char *brief = *target == '/' ? path_abbreviate(target, home) : TAKE(target);
        AUTO_FREE char *text =
            string_format("%s: %s %s",
                          text_equal(change, "now_allowed")   ? "would pass"
                          : text_equal(change, "now_blocked") ? "would be blocked"
                                                              : "would be asked",
                          json_get_name(example, "kind"), brief);
        json_object_array_add(shown, json_from_text(text));
    }
}

int query_replay(const struct hub_query *query, struct error *error)
{
    const char *lifetime = json_get_name(query->message, "for");
    struct history_scope scope = {
        .run = text_equal(lifetime, "run") ? json_get_int(query->message, "run") : 0,
        .every_project = text_equal(lifetime, "always"),
    };
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    AUTO_STRINGS struct string_list lines = { 0 };
    AUTO_JSON struct json_object *replay = NULL;
    json_get_strings(query->message, "lines", &lines);
    int result = open_rules(query, &manager, error);
    if (result == 0)
        result = rule_history_replay(&manager, &scope, &lines, &replay, error);
    if (result < 0)
        return result;
    json_set_int(query->reply, "questions_saved", json_get_int(replay, "questions_saved"));
    json_set_int(query->reply, "refusals_passed", json_get_int(replay, "now_allowed"));
    json_set_int(query->reply, "work_blocked", json_get_int(replay, "now_blocked"));
    list_examples(query, replay, manager.project.home);
    return 0;
}

static int read_request(const struct hub_query *query, const struct rule_manager *manager,
                        int *kind, struct string_list *target, struct error *error)
{
    AUTO_FREE char *text = json_get_text(query->message, "request");
    AUTO_TOKENS struct tokens tokens;
    int result = tokens_split(text ?: "", NULL, &tokens, error);
    if (result < 0)
        return result;
    *kind = tokens.count > 1 ? kind_parse(tokens.items[0].text) : -1;
    if (*kind < 0)
        return error_message(error, EINVAL,
                             "write read, write, exec, connect or http, then a target");
    for (size_t i = 1; i < tokens.count; i++) {
        const char *word = tokens.items[i].text;
        bool relative =
            i == 1 && (*kind == KIND_READ || *kind == KIND_WRITE) && !strchr("/~", *word);
        string_list_give(target, relative ? path_join(manager->project.workspace, word)
                                          : string_copy(word));
    }
    return 0;
}

int query_explain(const struct hub_query *query, struct error *error)
{
    AUTO_RULE_MANAGER struct rule_manager manager = { 0 };
    AUTO_STRINGS struct string_list target = { 0 };
    AUTO_JSON struct json_object *answer = NULL;
    int kind = -1, result = open_rules(query, &manager, error);
    if (result == 0)
        result = read_request(query, &manager, &kind, &target, error);
    if (result == 0)
        result = manage_rules_explain(&manager, (enum kind)kind, &target, &answer, error);
    if (result < 0)
        return result;
    AUTO_BUFFER struct buffer text = { 0 };
    add_to_note(&text, json_get_bool(answer, "sensitive") ? "Verdict  sensitive: " : "Verdict  ",
                answer, "verdict");
    add_to_note(&text, "Target   ", answer, "target");
    add_to_note(&text, "By       ", answer, json_get_name(answer, "rule") ? "rule" : "by");
    add_to_note(&text, "From     ", answer, "origin");
    add_to_note(&text, "To allow ", answer, "suggestion");
    add_to_note(&text, "Warning  ", answer, "warning");
    json_set_text(query->reply, "text", text.data);
    return 0;
}
